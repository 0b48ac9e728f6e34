"""Splits into training and held-out rows: by time, or else stratified, with groups and duplicates kept whole."""

import numpy as np

from jaxnn._utils.formatting import format_count
from jaxnn.data import partitions
from jaxnn.data.dataset import Dataset
from jaxnn.data.duplicates import group_duplicates
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler, fit_targets
from jaxnn.errors import InputError

type RowSelection = np.ndarray | slice
type FoldRows = tuple[np.ndarray, np.ndarray]

# Groups that share a duplicate are merged, unless one would then exceed this share of the rows.
_MAX_MERGED_SHARE = 0.2


def split_stratified(data: Dataset, fraction: float, seed: int) -> FoldRows:
    """Return training and holdout indices. Each stratum gives `fraction` of its rows, and keeps at least one.

    Groups and duplicates stay on one side. If `data` has times, the latest rows are held out instead.

    Raises:
        InputError: If the groups or times of `data` allow no split.
    """
    holdout_mask = _select_holdout_rows(data, fraction, seed) if fraction else np.zeros(len(data), bool)
    return np.flatnonzero(~holdout_mask), np.flatnonzero(holdout_mask)


def split_tail(data: Dataset, fraction: float, seed: int) -> tuple[RowSelection, RowSelection]:
    """Hold out the last rows, as is usual for published data sets, unless they leak or are unrepresentative."""
    start = len(data) - round(len(data) * fraction)
    strata = _assign_strata(data)
    counts = np.bincount(strata)
    tail_counts, expected = np.bincount(strata[start:], minlength=len(counts)), counts * fraction
    is_typical = (np.abs(tail_counts - expected) <= 0.25 * expected + 1).all() and (
        tail_counts < counts
    ).all()
    if is_typical and data.times is None and _assign_groups(data, strata) is None:
        return slice(start), slice(start, None)
    return split_stratified(data, fraction, seed)


def assign_folds(data: Dataset, fold_count: int, seed: int) -> np.ndarray:
    """Return each row's fold index, for stratified folds of nearly equal size that keep groups and duplicates.

    If `data` has times, the folds are consecutive periods, and the last is the latest. No fold is empty, so
    there are fewer than `fold_count` if there are fewer groups, distinct rows or distinct times.
    """
    if data.times is not None:
        fold_count = min(fold_count, _count_times(data))
        return partitions.partition_by_time(data.times, np.full(fold_count, 1 / fold_count))
    strata = _assign_strata(data)
    if (groups := _assign_groups(data, strata)) is not None:
        return partitions.assign_group_folds(groups, strata, min(fold_count, groups.max() + 1), seed)
    row_folds = np.empty(len(data), int)
    row_folds[_shuffle_within_strata(strata, seed)] = np.arange(len(data)) % fold_count
    return row_folds


def split_folds(data: Dataset, fold_count: int, seed: int) -> list[FoldRows]:
    """Return the training and validation indices of each fold. With times, a fold trains on earlier rows only.

    Raises:
        InputError: If `fold_count` is below 2, or `data` has too few rows, groups or distinct times.
    """
    limit, limit_name = len(data), "the number of rows"
    if data.times is not None:
        limit, limit_name = _count_times(data) - 1, "the number of distinct times minus one"
    elif data.groups is not None:
        limit, limit_name = len(np.unique(data.groups)), "the number of groups"
    if not 2 <= fold_count <= limit:
        raise InputError(f"folds must be from 2 to {limit_name}, {limit:,}, not {fold_count}.")
    is_chained = data.times is not None
    row_folds = assign_folds(data, fold_count + is_chained, seed)
    return [
        (
            np.flatnonzero(row_folds < fold if is_chained else row_folds != fold),
            np.flatnonzero(row_folds == fold),
        )
        for fold in range(is_chained, row_folds.max() + 1)
    ]


def check_split_rules(data: Dataset) -> None:
    """Raise `InputError` if `data` has both groups and times."""
    if data.groups is not None and data.times is not None:
        raise InputError(
            "group and time cannot be combined, since a group's earlier and later rows would be on two sides. "
            "Use group to score on new groups, or time to score on later rows. For both, use group, and pass "
            "the later rows of other groups as test data."
        )


def encode_test_targets(targets: LabelEncoder | TargetScaler, examples: Dataset) -> np.ndarray:
    """Encode the targets of `examples`, with -1 for a class that the model lacks."""
    if isinstance(targets, TargetScaler):
        with np.errstate(over="ignore"):
            return targets.encode(examples.targets)
    indices = targets.encode(examples.targets, allow_unknown=True)
    # With no class in common the labels are probably written differently, which the strict call reports.
    return indices if (indices >= 0).any() else targets.encode(examples.targets)


def _select_holdout_rows(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    advice = "or pass test_fraction=0 or validation=0 (--test-fraction 0, --validation 0)"
    if data.times is not None:
        if _count_times(data) < 2:
            raise InputError(
                "The rows that are left to split all have the same time, so no later rows can be held out. "
                f"Choose another time column, {advice}."
            )
        return partitions.partition_by_time(data.times, np.array([1 - fraction, fraction])) == 1
    strata = _assign_strata(data)
    if (groups := _assign_groups(data, strata)) is not None:
        holdout_mask = partitions.hold_out_groups(groups, strata, fraction, seed, data.task != "regression")
        if data.groups is not None and not holdout_mask.any():
            raise InputError(
                f"The rows that are left to split form {format_count(groups.max() + 1, 'group')}, and holding "
                f"one out would leave {'a class with ' if groups.any() else ''}no training rows. "
                f"Choose a group column with more values, {advice}."
            )
        return holdout_mask
    order = _shuffle_within_strata(strata, seed)
    selected_mask = partitions.select_evenly(len(order), fraction)
    starts = np.flatnonzero(np.diff(strata[order], prepend=-1))
    selected_mask[starts[np.logical_and.reduceat(selected_mask, starts)]] = False
    holdout_mask = np.empty(len(data), bool)
    holdout_mask[order] = selected_mask
    return holdout_mask


def _count_times(data: Dataset) -> int:
    assert data.times is not None
    check_split_rules(data)
    return len(np.unique(data.times))


def _assign_groups(data: Dataset, strata: np.ndarray) -> np.ndarray | None:
    """Return consecutive indices for the sets of rows that stay together, or None if every row is alone."""
    duplicates = group_duplicates(
        data, np.asarray(data.targets, float) if data.task == "regression" else strata
    )
    if data.groups is None:
        return duplicates
    groups = np.unique(data.groups, return_inverse=True)[1]
    if duplicates is None:
        return groups
    from scipy.sparse import coo_array, csgraph

    linked_groups = np.empty(len(data), int)
    linked_groups[duplicates] = groups
    links = coo_array((np.ones(len(data)), (groups, linked_groups[duplicates])), (groups.max() + 1,) * 2)
    merged = csgraph.connected_components(links, directed=False)[1][groups].astype(int)
    max_size = max(_MAX_MERGED_SHARE * len(data), np.bincount(groups).max())
    return merged if np.bincount(merged).max() <= max_size else groups


def _shuffle_within_strata(strata: np.ndarray, seed: int) -> np.ndarray:
    """Return row indices sorted by stratum and shuffled within each."""
    shuffled = np.random.RandomState(seed).permutation(len(strata))  # NumPy never changes this stream.
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def _assign_strata(data: Dataset) -> np.ndarray:
    """Return each row's class index, or for regression the decile of its first target."""
    if data.task == "regression":
        first_target = np.asarray(data.targets, float).reshape(len(data), -1)[:, 0]
        bin_count = min(10, max(len(data) // 10, 1))
        return np.argsort(np.argsort(first_target, kind="stable")) * bin_count // len(data)
    return fit_targets(data.targets, data.task).encode(data.targets)
