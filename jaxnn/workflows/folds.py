"""The `folds` of `search`: a count, a scikit-learn splitter, or pairs of row indices."""

from numbers import Integral
from typing import Any

import numpy as np

from jaxnn.data.splits import FoldRows, split_folds
from jaxnn.errors import InputError
from jaxnn.recipes.problem import Problem
from jaxnn.sweeps.execution.folds import is_splitter, parse_fold_pairs, run_splitter


def resolve_folds(problem: Problem, folds: Any, indexes_source: bool) -> list[FoldRows]:
    """Return each fold's training and validation indices in `problem.source`.

    Args:
        problem: The rows to split.
        folds: A count, a splitter or pairs of indices.
        indexes_source: Whether pairs index `problem.source`. If not, they index the data that `prepare` was
            given, and its test rows are removed from them.

    Raises:
        InputError: If `folds` is invalid, or the problem has validation data of its own.
    """
    source = problem.source
    if problem.validation_origin == "data":
        raise InputError("Each fold holds out its own rows. Pass `folds` or validation data, not both.")
    if isinstance(folds, Integral):
        return split_folds(source, int(folds), problem.seed)
    if hasattr(folds, "test_fold"):  # A PredefinedSplit holds row indices, whatever rows it is given.
        folds = folds.split()
    if is_splitter(folds):
        # TimeSeriesSplit takes the order of the rows for their order in time.
        order = np.arange(len(source)) if source.times is None else np.argsort(source.times, kind="stable")
        rows = source if source.times is None else source.take(order)
        x = rows.inputs if isinstance(rows.inputs, np.ndarray) else order[:, None]
        y = rows.targets if source.task == "regression" else problem.targets.encode(rows.targets)
        pairs = parse_fold_pairs(run_splitter(folds, x, y, rows.groups), len(source))
        return [(order[training], order[validation]) for training, validation in pairs]
    if indexes_source or (mask := problem.source_mask) is None:
        return parse_fold_pairs(folds, len(source))
    source_indices = np.cumsum(mask) - 1
    pairs = [
        (source_indices[training[mask[training]]], source_indices[validation[mask[validation]]])
        for training, validation in parse_fold_pairs(folds, len(mask))
    ]
    if not all(len(rows) for pair in pairs for rows in pair):
        raise InputError(
            "One side of a pair in `folds` holds only test rows. Pass test_fraction=0, or separate `test` data."
        )
    return pairs


def describe_fold_leaks(problem: Problem, folds: list[FoldRows]) -> tuple[str, ...]:
    """Return a note if the user's folds contradict the problem's groups or times."""
    groups, times = problem.source.groups, problem.source.times
    for number, (training, validation) in enumerate(folds, 1):
        if groups is not None and np.isin(groups[validation], groups[training]).any():
            return (
                f"Fold {number} has a group on both sides. Pass a count, or a splitter such as GroupKFold.",
            )
        if times is not None and times[training].max() > times[validation].min():
            return (
                f"Fold {number} trains on later rows than it validates on. Pass a count or TimeSeriesSplit.",
            )
    return ()
