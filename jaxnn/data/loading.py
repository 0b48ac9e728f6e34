"""The one function that loads every kind of data."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxnn._utils.arrays import to_array
from jaxnn._utils.formatting import quote_value
from jaxnn.data.array_dataset import assign_task, build_array_dataset, load_idx_source, load_npz_dataset
from jaxnn.data.dataset import Dataset
from jaxnn.data.pictures.decoding import PICTURE_SUFFIXES
from jaxnn.data.schema import InputSchema, ReadOptions
from jaxnn.data.sources.idx import find_idx_files, parse_idx_name
from jaxnn.data.sources.sample import load_sample_dataset
from jaxnn.data.sources.tfds import is_tfds_dataset
from jaxnn.data.tabular.table import Table
from jaxnn.data.tasks import Task
from jaxnn.data.tfds_dataset import load_tfds_dataset
from jaxnn.errors import InputError


def load_data(
    source: Any = None,
    *,
    target: str | int | None = None,
    task: Task | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    date_order: str | None = None,
    sheet: str | int | None = None,
    max_year: int | None = None,
    group: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    schema: InputSchema | None = None,
) -> Dataset:
    """Load examples. The arguments from `target` to `max_year`, except `task`, apply only to tables.

    >>> load_data().inputs.shape
    (4000, 28, 28)

    Args:
        source: A directory, a file, a DataFrame, a mapping of columns, an `(x, y)` pair or the name of a
            tensorflow-datasets data set. None gives the bundled digits.
        target: The target column, by name or by position from 1. The default is the last.
        task: "classification" or "regression". By default it is inferred from the targets.
        ignore: Columns that are not inputs.
        categorical: Columns that are categories whatever they hold.
        numeric: Columns that are numbers, even if they resemble identifiers or categories.
        encoding: The text encoding, such as "cp1250".
        delimiter: A character, or "comma", "semicolon", "tab", "space" or "none".
        decimal: The decimal mark, "." or ",".
        header: Whether there is a row of column names.
        date_order: "day-first" or "month-first".
        sheet: A workbook's sheet, by name or by position from 1.
        max_year: The latest year that a two-digit year stands for.
        group: A column, or an array with a value for each row. Rows with equal values stay on one side of
            every split. The column is not an input.
        time: A column or an array of dates, times or numbers. Splits hold out the latest rows.
        sample_weight: A column or an array of weights; with `schema`, by default the model's weight column.
            The column is not an input.
        schema: The `input_schema` of the trained encoder that the examples are for.

    Returns:
        The examples, with notes on what was inferred.

    Raises:
        InputError: If the source cannot be read, or an argument does not apply to it.
    """
    if task not in (None, "classification", "regression"):
        raise InputError(f"There is no task {task!r}. Choose classification or regression.")
    options = ReadOptions(encoding, delimiter, decimal, header, date_order, sheet, max_year)
    roles = {"group": group, "time": time, "sample_weight": sample_weight}
    roles = {role: value for role, value in roles.items() if value is not None}
    if isinstance(source, str | os.PathLike):
        if not os.fspath(source):
            raise InputError("The name of the data is empty. Give a file, a directory or a data set's name.")
        source = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on "~$book.csv")
    if _is_pair(source) and _is_table_input(source[0], schema):
        from jaxnn.data.tabular.dataframes import join_target

        if target is not None:
            raise InputError("The pair (x, y) already gives the target. Omit the target option.")
        source, target = join_target(*source)
    try:
        if _is_table_source(source):
            from jaxnn.data.tabular.readers import build_table_dataset, get_source_name, load_table
            from jaxnn.data.tabular.roles import attach_roles, find_role_columns

            table, columns, role_names = find_role_columns(load_table(source, schema, options), roles, schema)
            dataset = build_table_dataset(
                get_source_name(source), table, target, task, ignore, categorical, numeric, schema, role_names
            )
            if columns:
                dataset = attach_roles(
                    dataset, columns, np.isin(table.row_indices, dataset.inputs.row_indices)
                )
            return _convert_pixel_table(dataset, schema)
        given = {
            "target": target is not None,
            "ignore": ignore,
            "categorical": categorical,
            "numeric": numeric,
        }
        if option := next((name for name, value in given.items() if value), None):
            raise InputError(f"The {option} option names columns, and this data is no table. Omit it.")
        options.check_applicable("data that is not a table")
        dataset = _load_arrays(source, task, schema)
    except OSError as error:
        raise InputError(
            f"Cannot use {error.filename or source}: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error
    dataset = _attach_role_arrays(dataset, roles) if roles else dataset
    return dataset if task in (None, dataset.task) else assign_task(dataset, task)


def _attach_role_arrays(dataset: Dataset, roles: Mapping[str, Any]) -> Dataset:
    """Attach arrays that have a value for each training row, and optionally then for each test row."""
    from jaxnn.data.tabular.roles import attach_roles, convert_role_array

    row_count, test = len(dataset), dataset.test
    columns = {
        role: convert_role_array(role, values, row_count, row_count + len(test or ()))
        for role, values in roles.items()
    }
    if test:
        test_columns = {role: column for role, column in columns.items() if len(column.table) > row_count}
        test = attach_roles(test, test_columns, slice(row_count, None))
    return replace(attach_roles(dataset, columns, slice(row_count)), test=test)


def _is_pair(source: Any) -> bool:
    return isinstance(source, tuple | list) and len(source) == 2


def _has_columns(value: Any) -> bool:
    # Duck typing avoids importing pandas, polars or Arrow. The attribute is looked up on the type because
    # reading it from a polars LazyFrame warns.
    return isinstance(value, Mapping | Table) or hasattr(type(value), "columns")


def _is_table_input(x: Any, schema: InputSchema | None) -> bool:
    """Return whether the `x` of a pair has named columns, holds text, or is for a model of tables."""
    if _has_columns(x):
        return True
    if isinstance(x, list | tuple) and x and isinstance(x[0], Mapping):
        return True
    array = to_array(x, "x")
    if array.ndim == 1 and array.dtype.names:
        return True
    return array.ndim == 2 and (array.dtype.kind in "OU" or bool(schema and schema.layout))


def _is_table_source(source: Any) -> bool:
    if not isinstance(source, Path):
        return _has_columns(source)
    if not source.exists():
        if is_tfds_dataset(source.as_posix()):
            return False
        raise InputError(
            f"There is no such file or directory as {source}, nor a tensorflow-datasets set of that name. "
            "Check the spelling."
        )
    if source.is_dir() or parse_idx_name(source.name):
        return False
    if source.suffix.lower() in PICTURE_SUFFIXES:
        raise InputError(f"{source} is one picture. Give a directory with one subdirectory for each class.")
    if source.suffix.lower() == ".npy":
        raise InputError(f"{source} is one array. Save inputs and targets with numpy.savez(path, x=x, y=y).")
    return source.suffix.lower() != ".npz"


def _convert_pixel_table(dataset: Dataset, schema: InputSchema | None) -> Dataset:
    """Return a data set of pictures if the table's rows are pictures, as the same values in an array would be."""
    from jaxnn.data.tabular.parsing import to_matrix
    from jaxnn.data.tabular.pixels import MNIST_PIXEL_COUNT, has_square_pixel_names

    assert isinstance(dataset.inputs, Table)
    table = dataset.inputs.drop_columns(dataset.inputs.ignored)
    has_pixel_names = has_square_pixel_names(table.names)
    if schema is not None:
        if schema.picture_shape is None:
            return dataset
        x = to_matrix(table)
    elif (table.categorical | table.numeric) - {dataset.target_name} or not (
        has_pixel_names or len(table.names) == MNIST_PIXEL_COUNT
    ):
        return dataset
    else:
        try:
            x = to_matrix(table)
        except InputError:
            return dataset
    if x.min() >= 0 and 1 < x.max() <= 255 and np.array_equal(pixels := x.astype(np.uint8, order="C"), x):
        x = pixels
    if has_pixel_names and schema is None:
        x = x.reshape(len(x), math.isqrt(x.shape[1]), -1)
    pictures = build_array_dataset(
        dataset.name, {"train": (x, np.zeros(len(x)))}, "regression", schema
    ).inputs
    assert isinstance(pictures, np.ndarray)
    if pictures.ndim == 2:
        return dataset
    note = (
        f"Each row is read as a picture of {' × '.join(map(str, pictures.shape[1:]))} pixels, "
        f"with column {quote_value(dataset.target_name)} as its label."
    )
    return replace(dataset, inputs=pictures, notes=(*dataset.notes, note))


def _load_arrays(source: Any, task: Task | None, schema: InputSchema | None) -> Dataset:
    if source is None:
        return load_sample_dataset()
    if isinstance(source, Dataset):
        return source
    if _is_pair(source):
        pair = to_array(source[0], "x"), to_array(source[1], "y")
        return build_array_dataset("(x, y)", {"train": pair}, task, schema)
    if not isinstance(source, Path):
        raise InputError(
            f"Cannot load data from {type(source).__name__}. Give a path, a DataFrame or a pair (x, y)."
        )
    if not source.exists():
        return load_tfds_dataset(source.as_posix(), task, schema)
    if not source.is_dir() and source.suffix.lower() == ".npz":
        return load_npz_dataset(source, task, schema)
    if files := find_idx_files(source):
        return load_idx_source(str(source), files, task, schema)
    from jaxnn.data.pictures.directory import load_picture_directory

    return load_picture_directory(source, schema)
