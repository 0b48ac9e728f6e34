"""From raw data to a `Problem`: load it, hold out test and validation rows, and look for leaks."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from jaxnn.data import splits
from jaxnn.data.dataset import Dataset
from jaxnn.data.loading import load_data
from jaxnn.data.schema import ReadOptions
from jaxnn.data.tabular.table import Table
from jaxnn.data.tasks import Task
from jaxnn.errors import InputError
from jaxnn.recipes.problem import Problem, encode_problem

DEFAULT_VALIDATION_FRACTION = 1 / 6
DEFAULT_TEST_FRACTION = 0.2


def prepare(
    data: Any = None,
    *,
    target: str | int | None = None,
    task: Task | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    test: Any = None,
    test_fraction: float | None = None,
    validation: Any = None,
    out_of_fold: bool = False,
    group: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    split_seed: int = 0,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    date_order: str | None = None,
    sheet: str | int | None = None,
    max_year: int | None = None,
) -> Problem:
    """Load data, split it, and encode it.

    >>> prepare().counts
    {'training': 3333, 'validation': 667, 'test': 1000}

    Args:
        data: Anything that `load_data` takes; by default the bundled digits.
        target: The target column, by name or position from 1; by default the last.
        task: "classification" or "regression"; inferred by default.
        ignore: Columns to exclude from the inputs.
        categorical: Columns to read as categories.
        numeric: Columns to read as numbers.
        test: Test data; by default the test split of `data`, if it has one.
        test_fraction: Otherwise, the stratified fraction of rows to hold out for testing; 0.2 by default.
        validation: The fraction of the remaining rows to hold out for validation, 1/6 by default; or
            validation data.
        out_of_fold: Whether the caller validates on folds of its own. If so, only pictures get validation
            rows by default.
        group: A column, or an array with a value for each row. Rows with equal values stay on one side of
            every split. The column is not an input.
        time: A column or an array of dates, times or numbers. The latest rows are held out, and folds train
            on earlier rows only. The column stays an input.
        sample_weight: A column or an array of weights, for training and scoring. The column is not an input.
        split_seed: The seed of the split and of the batch order.
        encoding: The text encoding of a table file. This and the following options are those of
            `load_data`, and also apply to a `test` or `validation` file of the same type.
        delimiter: The column delimiter.
        decimal: The decimal mark.
        header: Whether the first row holds column names.
        date_order: "day-first" or "month-first".
        sheet: A workbook's sheet.
        max_year: The latest year that a two-digit year stands for.

    Returns:
        The problem, which `train`, `search` and `recipe_settings` take.

    Raises:
        InputError: The data cannot be read, or an option is invalid.
    """
    has_validation_data = not (validation is None or isinstance(validation, Real))
    validation_fraction: Any = 0 if has_validation_data else validation
    for name, fraction in (("validation", validation_fraction or 0), ("test_fraction", test_fraction or 0)):
        if not isinstance(fraction, Real) or not 0 <= float(fraction) < 1:
            raise InputError(f"{name} is a fraction of the rows, at least 0 and below 1, not {fraction!r}.")
    if not isinstance(split_seed, Integral) or not 0 <= split_seed < 2**31:
        raise InputError(f"split_seed must be an integer from 0 to 2,147,483,647, not {split_seed!r}.")
    read_options = vars(ReadOptions(encoding, delimiter, decimal, header, date_order, sheet, max_year))
    source = load_data(
        data,
        target=target,
        task=task,
        ignore=ignore,
        categorical=categorical,
        numeric=numeric,
        group=group,
        time=time,
        sample_weight=sample_weight,
        **read_options,
    )
    splits.check_split_rules(source)
    test_data, other_rows, source_mask = source.test, np.arange(len(source)), _find_loaded_rows(data, source)
    if test_fraction and (test is not None or test_data is not None):
        raise InputError("There are test rows already, so omit test_fraction.")
    split_validation = splits.split_stratified if test_data is None else splits.split_tail
    if test is None and test_data is None:
        test_fraction = DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
        other_rows, test_rows = splits.split_stratified(source, test_fraction, split_seed)
        source, test_data = source.take(other_rows), source.take(test_rows) if len(test_rows) else None
    source = replace(source, test=None)
    source_mask[source_mask] = np.isin(np.arange(source_mask.sum()), other_rows)
    if validation_fraction is None:
        is_pictures = isinstance(source.inputs, np.ndarray) and source.inputs.ndim > 2
        validation_fraction = 0 if out_of_fold and not is_pictures else DEFAULT_VALIDATION_FRACTION
    training_rows, validation_rows = split_validation(source, validation_fraction, split_seed)
    problem = encode_problem(source, training_rows, validation_rows, test_data, split_seed)
    problem = replace(
        problem, validation_origin="default" if validation is None else "fraction", source_mask=source_mask
    )

    def load_holdout(holdout: Any) -> Dataset:
        options = read_options if _get_container(holdout) == _get_container(data) else {}
        return load_data(holdout, task=source.task, schema=problem.encoding.input_schema, **options)

    if has_validation_data:
        problem = _set_validation_data(problem, validation_data := load_holdout(validation))
    else:
        validation_data = source.take(validation_rows)
    if test is not None:
        test_data = load_holdout(test)
        problem = replace(problem, test=test_data.test or test_data)
    if problem.test is not None:
        # Test rows that cannot be encoded must fail before training, not after it.
        splits.encode_test_targets(problem.targets, problem.test)
        problem.encoding.encode(problem.test.inputs[:1])
    return _add_leak_notes(problem, training_rows, validation_data)


def _find_loaded_rows(data: Any, source: Dataset) -> np.ndarray:
    """Return the mask of the rows of `data` that `source` holds. A table drops rows with no target or time."""
    if isinstance(data, Dataset | Table) or not isinstance(table := source.inputs, Table):
        return np.ones(len(source), bool)
    return np.isin(np.arange(len(table.row_numbers)), table.row_indices)


def _set_validation_data(problem: Problem, data: Dataset) -> Problem:
    try:
        (x, notes), y = problem.encoding.encode(data.inputs), problem.targets.encode(data.targets)
    except InputError as error:
        raise InputError(f"Cannot use the validation data. {error}") from error
    notes = (*problem.source.notes, *(f"Validation data: {note}" for note in (*data.notes, *notes)))
    return replace(
        problem,
        source=replace(problem.source, notes=notes),
        validation=(x, y),
        validation_weights=data.weights,
        validation_origin="data",
    )


def _add_leak_notes(problem: Problem, training_rows: splits.RowSelection, validation: Dataset) -> Problem:
    source = problem.source
    # A split by time is meant to score the same entities later.
    if not isinstance(source.inputs, Table) or source.times is not None:
        return problem
    from jaxnn.data.encoding.table_encoder import TableEncoder
    from jaxnn.data.leakage import describe_leaks

    assert isinstance(problem.encoding, TableEncoder)
    holdouts = [data.inputs for data in (validation, problem.test) if data and isinstance(data.inputs, Table)]
    notes = describe_leaks(problem.encoding.features, source.inputs[training_rows], holdouts)
    return replace(problem, source=replace(source, notes=(*source.notes, *notes)))


def _get_container(source: Any) -> str | type:
    """Return a path's suffix, or the type of in-memory data."""
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else type(source)
