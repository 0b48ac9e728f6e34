"""Duplicate rows: copies of one example, as opposed to independent examples that happen to be equal.

Copies must stay on one side of a split. Equal rows of a few categorical columns must not, or the test rows
would hold only combinations that training never saw.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from jaxnn.data.dataset import Dataset
from jaxnn.data.tabular.table import Table
from jaxnn.errors import InputError

# Equal rows are copies if fewer such rows than this are expected by chance.
_MAX_EXPECTED_COUNT = 0.1
# A row that occurs more often than both of these is a frequent value, such as all zeros.
_MAX_COPY_COUNT, _MAX_COPY_SHARE = 10, 0.05
# The share of repeated inputs with several targets above which the inputs do not determine the target, and
# the share above which unlikely repeats come from correlated columns rather than from copying.
_MIN_NOISY_SHARE, _MAX_CONFLICT_SHARE = 0.05, 0.25
_MIN_DISTINCT_COUNT = 10
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio


def group_duplicates(data: Dataset, targets: np.ndarray) -> np.ndarray | None:
    """Return a group index for each row that only its copies share, or None if no row has a copy.

    Args:
        data: The rows. Pictures are not compared, nor are table columns that are not inputs.
        targets: Their targets as numbers.
    """
    if not isinstance(data.inputs, Table) and data.inputs.ndim != 2:
        return None
    rows, input_hashes, columns = _find_repeated_inputs(data)
    if not len(rows) or not columns:
        return None
    target_hashes = np.zeros(len(data), np.uint64)
    for column in targets.reshape(len(data), -1).T:
        target_hashes = _update_hashes(target_hashes, _to_keys(column))
    _, set_indices, counts = np.unique(
        _update_hashes(input_hashes, target_hashes[rows]), return_inverse=True, return_counts=True
    )
    members = np.empty(len(counts), int)
    members[set_indices] = np.arange(len(rows))
    first_rows = rows[members]

    # The rows that have a set's inputs and another target.
    conflict_counts = _count_occurrences(input_hashes, input_hashes[members]) - counts
    target_shares = _count_occurrences(target_hashes, target_hashes[first_rows]) / len(data)
    is_noisy = (conflict_counts > 0).mean() > _MIN_NOISY_SHARE
    expected_counts = len(data) * (target_shares if is_noisy else np.ones(len(counts)))
    copy_mask = (counts > 1) & (counts <= max(_MAX_COPY_COUNT, _MAX_COPY_SHARE * len(data)))
    for column in columns:
        if not (pending_mask := copy_mask & (expected_counts >= _MAX_EXPECTED_COUNT)).any():
            break
        keys = _to_keys(column)
        expected_counts[pending_mask] *= _count_occurrences(keys, keys[first_rows[pending_mask]]) / len(data)
    copy_mask &= expected_counts < _MAX_EXPECTED_COUNT
    conflict_mask = copy_mask & (conflict_counts * target_shares >= _MAX_EXPECTED_COUNT)
    if not copy_mask.any() or conflict_mask.sum() > _MAX_CONFLICT_SHARE * copy_mask.sum():
        return None

    originals, is_copy = np.arange(len(data)), (copy_mask & ~conflict_mask)[set_indices]
    originals[rows[is_copy]] = first_rows[set_indices[is_copy]]
    original_mask = originals == np.arange(len(data))
    return (np.cumsum(original_mask) - 1)[originals] if original_mask.sum() >= _MIN_DISTINCT_COUNT else None


def _find_repeated_inputs(data: Dataset) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return the rows whose inputs recur, their hashes, and the columns that were read to find them."""
    rows, hashes, columns = np.arange(len(data)), np.zeros(len(data), np.uint64), []
    for column in _iterate_columns(data.inputs) if isinstance(data.inputs, Table) else data.inputs.T:
        columns.append(column)
        hashes = _update_hashes(hashes, _to_keys(column[rows]))
        if len(columns).bit_count() == 1:  # Most rows are unique after a few columns.
            rows, hashes = _drop_unique_rows(rows, hashes)
            if not len(rows):
                break
    return *_drop_unique_rows(rows, hashes), columns


def _iterate_columns(table: Table) -> Iterator[np.ndarray]:
    """Yield each input column as numbers or level codes. A copy may differ in a dropped column, such as an id."""
    from jaxnn.data.encoding.features import DroppedColumn
    from jaxnn.data.encoding.type_inference import fit_feature

    for name, cells in table.drop_columns(table.ignored).columns.items():
        with suppress(InputError):  # The encoder reports it, for the training rows.
            if isinstance(fit_feature(table, name), DroppedColumn):
                continue
        numbers = cells.get_numbers(cells.decimal)
        yield (cells.get_levels().codes if numbers.invalid_mask.any() else numbers.values)[table.row_indices]


def _drop_unique_rows(rows: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(hashes)
    is_tie = np.diff(hashes[order]) == 0
    repeated_mask = np.zeros(len(rows), bool)
    repeated_mask[order[1:][is_tie]] = repeated_mask[order[:-1][is_tie]] = True
    return rows[repeated_mask], hashes[repeated_mask]


def _count_occurrences(keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return how often each of `queries` occurs in `keys`, which must hold them all."""
    distinct_keys, counts = np.unique(keys, return_counts=True)
    distinct_queries, inverse = np.unique(queries, return_inverse=True)  # A sorted search is cache-friendly.
    return counts[np.searchsorted(distinct_keys, distinct_queries)][inverse]


def _to_keys(values: np.ndarray) -> np.ndarray:
    """Return the bits of each number, with one pattern for every NaN and one for both zeros."""
    values = np.add(values, 0.0, dtype=np.float64)
    values[np.isnan(values)] = np.nan
    return values.view(np.uint64)


def _update_hashes(hashes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    mixed = hashes ^ keys
    for _ in range(2):
        mixed ^= mixed >> 32
        mixed *= _HASH_MULTIPLIER
    return mixed
