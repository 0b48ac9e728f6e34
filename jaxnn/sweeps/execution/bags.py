"""The data of bagged networks: folds of one encoded table, padded to one shape so that they share a program."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Array

from jaxnn._utils.arrays import MAX_PADDED_SIZE, round_up_to_bucket
from jaxnn.sweeps.execution.data import FoldGroup, Split, SweepData, prepare_sweep_data
from jaxnn.sweeps.execution.layout import divide_up
from jaxnn.sweeps.grid.config import MemberConfig
from jaxnn.sweeps.storage.digests import compute_digest
from jaxnn.training.data import ClassWeight, TrainingData

MAX_VALIDATION_ROWS = 4096
"""A random sample of this many rows of a fold ranks a network's epochs."""

# The row counts of folds are multiples of this, so tables that differ by a few rows share a program.
_ROW_MULTIPLE = 16


def prepare_bag_data(
    key: Array,
    rows: TrainingData,
    row_folds: np.ndarray,
    configs: Sequence[MemberConfig],
    output_size: int,
    class_weight: ClassWeight,
    is_stored: bool,
) -> SweepData:
    """Validate `rows` once, and give each fold in `row_folds` the other folds' rows to train on."""
    split = Split(rows, jax.tree.map(lambda array: array[:1], rows._replace(weights=None)))
    data = prepare_sweep_data(key, [split], configs, output_size, class_weight, is_stored)
    pool, fold_count = data.groups[0].training, row_folds.max() + 1
    if pool.x.size <= MAX_PADDED_SIZE:
        padding = np.arange(round_up_to_bucket(len(row_folds), 128)) % len(row_folds)
        pool = jax.tree.map(lambda array: array[padding], pool)

    order = np.random.RandomState(data.key_data).permutation(len(row_folds))
    masks = row_folds[order] == np.arange(fold_count)[:, None]
    training_count = _pad_row_count(int((~masks).sum(axis=1).max()), configs[0].settings.batch_size)
    indices = np.array([np.resize(order[~mask], training_count) for mask in masks], np.int32)
    validation = _stack_validation_rows(pool, [order[mask][:MAX_VALIDATION_ROWS] for mask in masks])
    digests = {name: compute_digest((np.bytes_(digest), row_folds)) for name, digest in data.digests.items()}
    locations = np.array([(0, fold) for fold in range(fold_count)])
    group = FoldGroup(pool._replace(indices=indices), validation)
    # A bag is assessed as a whole, from its out-of-fold outputs.
    return replace(data, groups=[group], fold_locations=locations, digests=digests, has_diagnostics=False)


def _pad_row_count(row_count: int, batch_size: int) -> int:
    """Round up to whole batches, unless that would repeat more than a quarter of the rows of a large fold."""
    padded_count = divide_up(row_count, batch_size) * batch_size
    return padded_count if padded_count <= 1.25 * row_count + 2 * _ROW_MULTIPLE else row_count


def _stack_validation_rows(pool: TrainingData, fold_rows: Sequence[np.ndarray]) -> TrainingData:
    """Repeat each fold's rows up to one length, and mask the repeats."""
    length = divide_up(max(map(len, fold_rows)), _ROW_MULTIPLE) * _ROW_MULTIPLE
    indices = np.array([np.resize(rows, length) for rows in fold_rows])
    mask = np.array([np.arange(length) < len(rows) for rows in fold_rows])
    stacked = jax.tree.map(lambda array: array[indices], pool)
    weights = mask.astype(pool.x.dtype) if pool.weights is None else mask * stacked.weights
    return stacked._replace(weights=weights, mask=mask)
