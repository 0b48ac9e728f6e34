"""Cross-validation folds over arrays."""

from collections.abc import Iterator
from numbers import Integral
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxnn.errors import InputError
from jaxnn.sweeps.execution.data import Split
from jaxnn.training.data import TrainingData, parse_training_data

type FoldRows = tuple[np.ndarray, np.ndarray]


def parse_folds(folds: Any, data: TrainingData, key_data: np.ndarray) -> list[FoldRows]:
    """Return the training and validation rows of each fold. A count gives shuffled, stratified folds."""
    row_count = data.row_count
    if isinstance(folds, Integral):
        if not 2 <= int(folds) <= row_count:
            raise InputError(f"`folds` must be from 2 to the number of rows, {row_count:,}, not {folds}.")
        order = np.random.RandomState(key_data).permutation(row_count)  # a stream that NumPy keeps fixed
        if data.y.ndim == 1:
            order = order[np.argsort(np.asarray(data.y)[order], kind="stable")]
        numbers = np.argsort(order) % int(folds)
        return [(np.flatnonzero(numbers != each), np.flatnonzero(numbers == each)) for each in range(folds)]
    return parse_fold_pairs(run_splitter(folds, data.x, data.y) if is_splitter(folds) else folds, row_count)


def is_splitter(folds: Any) -> bool:
    """Return whether `folds` has the `split` method of a scikit-learn splitter."""
    return hasattr(folds, "split") and not isinstance(folds, str | bytes)


def run_splitter(splitter: Any, x: Any, y: Any, groups: np.ndarray | None = None) -> list[Any]:
    """Return the pairs of row indices that `splitter` yields."""
    try:
        return list(splitter.split(np.asarray(x), np.asarray(y), *(() if groups is None else (groups,))))
    except (ValueError, TypeError) as error:
        hint = " Pass group= to search, or folds=splitter.split(x, y, groups)." * ("groups" in str(error))
        raise InputError(f"`folds` cannot split the rows: {str(error).rstrip('.')}.{hint}") from error


def parse_fold_pairs(folds: Any, row_count: int) -> list[FoldRows]:
    """Validate an iterable of pairs of training and validation row indices."""
    pairs = (
        [list(map(np.asarray, pair)) if np.iterable(pair) else [] for pair in folds]
        if np.iterable(folds)
        else []
    )
    if not pairs or not all(
        len(pair) == 2 and all(_are_rows(rows, row_count) for rows in pair) for pair in pairs
    ):
        raise InputError(
            "`folds` must be a count, a scikit-learn splitter, or pairs of training and validation row indices "
            f"from 0 to {row_count - 1:,}."
        )
    return [(training, validation) for training, validation in pairs]


def iterate_splits(data: TrainingData, sample_weight: Any, folds: list[FoldRows]) -> Iterator[Split]:
    """Yield the data of each fold in turn."""
    data = jax.device_get(data)  # folds are pooled on the host
    weights = parse_training_data((data.x, data.y, sample_weight)).weights
    for training_rows, validation_rows in folds:
        training, own_weights = jax.tree.map(itemgetter(training_rows), (data, weights))
        yield Split(training, jax.tree.map(itemgetter(validation_rows), data), training_rows, own_weights)


def _are_rows(rows: np.ndarray, row_count: int) -> bool:
    return (
        rows.ndim == 1
        and rows.dtype.kind in "iu"
        and len(rows) > 0
        and 0 <= rows.min() <= rows.max() < row_count
    )
