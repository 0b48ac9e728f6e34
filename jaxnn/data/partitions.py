"""Partitions of rows that keep groups whole or follow time. A partition is a part index for each row."""

import numpy as np

# Only the largest groups are exchanged between parts, since the others are balanced by their number.
_MAX_EXCHANGED_GROUPS = 256
# The weight of a part's size, relative to its counts of the strata.
_SIZE_WEIGHT = 4


def select_evenly(count: int, fraction: float) -> np.ndarray:
    """Return a mask that selects `fraction` of `count` positions at even intervals.

    >>> select_evenly(6, 1 / 3).tolist()
    [False, True, False, False, True, False]
    """
    return np.diff(np.floor(np.arange(count + 1) * fraction + 0.5)) > 0


def partition_by_time(times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Cut rows into consecutive parts of about these `shares`, never between equal times.

    >>> partition_by_time(np.array([3, 1, 2, 2, 4]), np.array([0.5, 0.5])).tolist()
    [1, 0, 0, 0, 1]

    There must be a distinct time for each part.
    """
    _, ranks, counts = np.unique(times, return_inverse=True, return_counts=True)
    cuts = np.searchsorted(np.cumsum(counts) - counts / 2, np.cumsum(shares[:-1]) * len(times), "right")
    # No part may be empty, so each cut lies at least one distinct time after the previous one.
    min_cuts = np.arange(1, len(shares))
    cuts = min_cuts + np.maximum.accumulate(np.clip(cuts - min_cuts, 0, len(counts) - len(shares)))
    return np.searchsorted(cuts, ranks, "right")


def assign_group_folds(groups: np.ndarray, strata: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return each row's fold. `groups` are consecutive indices from 0, at least `fold_count` of them."""
    order = _order_groups(groups, strata, seed)
    parts = np.empty(len(order), int)
    parts[order] = np.arange(len(order)) % fold_count
    return _balance_parts(parts, order, groups, strata, np.full(fold_count, 1 / fold_count))[groups]


def hold_out_groups(
    groups: np.ndarray, strata: np.ndarray, fraction: float, seed: int, keeps_strata: bool
) -> np.ndarray:
    """Return the mask of the holdout rows, which is empty only if training needs every group.

    With `keeps_strata`, every stratum keeps a training row.
    """
    order = _order_groups(groups, strata, seed)
    parts = np.empty(len(order), int)
    parts[order] = select_evenly(len(order), fraction)
    parts[order[0]] &= not parts.all()
    while len(order) and not parts.all():
        parts[order[np.argmin(parts[order])]] |= not parts.any()
        if parts.all():
            break
        parts = _balance_parts(parts, order, groups, strata, np.array([1 - fraction, fraction]))
        holdout_mask = parts[groups] == 1
        absent_mask = np.bincount(strata, ~holdout_mask)[strata] == 0
        if not (keeps_strata and absent_mask.any()):
            return holdout_mask
        pinned_groups = groups[absent_mask][np.unique(strata[absent_mask], return_index=True)[1]]
        parts[pinned_groups], order = 0, order[~np.isin(order, pinned_groups)]
    return np.zeros(len(groups), bool)


def _order_groups(groups: np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Sort groups by their rarest stratum and their size's power of two, and shuffle those that tie."""
    sizes, stratum_counts = np.bincount(groups), np.bincount(strata)
    rarity_ranks = np.argsort(np.argsort(stratum_counts, kind="stable"))
    rarest = np.full(len(sizes), len(stratum_counts))
    np.minimum.at(rarest, groups, rarity_ranks[strata])
    shuffled = np.random.RandomState(seed).permutation(len(sizes))
    return shuffled[np.argsort((rarest * 64 + np.frexp(sizes)[1])[shuffled], kind="stable")]


def _balance_parts(
    parts: np.ndarray, movable: np.ndarray, groups: np.ndarray, strata: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Move or swap `movable` groups while that lowers the parts' chi-squared distance from their `shares`."""
    part_count, stratum_counts = len(shares), np.bincount(strata)
    if part_count > _MAX_EXCHANGED_GROUPS:
        return parts
    movable = movable[np.argsort(-np.bincount(groups)[movable], kind="stable")[:_MAX_EXCHANGED_GROUPS]]
    # Each part gets an empty group, so that a move is a swap with it.
    slot_count, slots = len(movable) + part_count, np.full(len(parts), -1)
    slots[movable] = np.arange(len(movable))
    scale = np.sqrt(np.append(1 / np.maximum(stratum_counts, 1), _SIZE_WEIGHT / len(groups)))

    def count_strata(indices: np.ndarray, index_count: int) -> np.ndarray:
        cells = (indices * len(stratum_counts) + strata)[indices >= 0]
        counts = np.bincount(cells, minlength=index_count * len(stratum_counts)).reshape(index_count, -1)
        return np.column_stack([counts, counts.sum(axis=1)]) * scale

    vectors, totals = count_strata(slots[groups], slot_count), count_strata(parts[groups], part_count)
    products = vectors @ vectors.T
    distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
    parts, is_empty = parts.copy(), np.arange(slot_count) >= len(movable)
    group_counts = np.bincount(parts, minlength=part_count)
    for _ in movable:
        owners = np.append(parts[movable], np.arange(part_count))
        gradients = (totals / shares[:, None] @ vectors.T)[owners]
        # Half of the change in distance when groups i and j swap parts. The transpose is the other half.
        changes = 2 * (gradients - gradients.diagonal()[:, None]) + distances / shares[owners, None]
        changes[(group_counts[owners] == 1)[:, None] & ~is_empty[:, None] & is_empty] = np.inf
        changes = np.where(owners == owners[:, None], np.inf, changes + changes.T)
        # Rounding breaks ties in the same way on every machine.
        first, second = np.unravel_index(np.argmin(changes.round(9)), changes.shape)
        if changes[first, second] > -1e-9:
            break
        for slot, destination in ((first, owners[second]), (second, owners[first])):
            if not is_empty[slot]:
                parts[movable[slot]] = destination
                totals[[owners[slot], destination]] += [-vectors[slot], vectors[slot]]
                group_counts[[owners[slot], destination]] += [-1, 1]
    return parts
