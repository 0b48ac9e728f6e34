"""The layout of a stack: which member fills each slot, in groups that share their batches."""

from typing import NamedTuple

import numpy as np

from jaxnn.strategies.selection import GROUP_OVERHEAD

# The stack shrinks only by at least this factor, since each new shape is compiled.
MIN_SHRINK_FACTOR = 2


class Layout(NamedTuple):
    """The members in a stack, as a matrix of (groups, group size). Spare slots repeat a member."""

    slots: np.ndarray

    @property
    def group_size(self) -> int:
        return self.slots.shape[1]

    def list_members(self) -> tuple[np.ndarray, np.ndarray | slice]:
        """Return the distinct members, and the position of each in the stack."""
        members, positions = np.unique(self.slots, return_index=True)
        # A slice takes a view of the stack, where an index array would copy it.
        return members, slice(len(members)) if (positions == np.arange(len(members))).all() else positions


def divide_up(numerator: int, denominator: int) -> int:
    """Divide, rounding up."""
    return -(-numerator // denominator)


def choose_group_size(batch_groups: np.ndarray, max_size: int, overhead: float = GROUP_OVERHEAD) -> int:
    """Return the group size, up to `max_size`, that wastes least on repeats and on each group's `overhead`.

    >>> choose_group_size(np.repeat([0, 1, 2], [200, 100, 100]), max_size=512)
    100
    """
    counts, frequencies = np.unique(np.unique(batch_groups, return_counts=True)[1], return_counts=True)
    candidates = {
        divide_up(count, divide_up(count, max_size) + extra)
        for count in counts.tolist()
        for extra in range(4)
    }
    return min(sorted(candidates), key=lambda size: -(-counts // size) @ frequencies * (size + overhead))


def arrange_groups(batch_groups: np.ndarray, group_size: int) -> np.ndarray:
    """Arrange members in rows of `group_size` that each hold one batch group.

    >>> arrange_groups(np.array([7, 5, 7, 7]), 2).tolist()
    [[1, 1], [0, 2], [3, 3]]
    """
    counts = np.unique(batch_groups, return_counts=True)[1]
    row_counts, ends = -(-counts // group_size), np.cumsum(counts)
    row_numbers = np.arange(row_counts.sum()) - np.repeat(np.cumsum(row_counts) - row_counts, row_counts)
    starts = np.repeat(ends - counts, row_counts) + row_numbers * group_size
    positions = np.minimum(starts[:, None] + np.arange(group_size), np.repeat(ends, row_counts)[:, None] - 1)
    return np.argsort(batch_groups, kind="stable")[positions]


def create_layout(slots: np.ndarray, min_group_count: int, device_count: int) -> Layout:
    """Repeat groups until there are `min_group_count`, and equally many for each device."""
    group_count = divide_up(max(len(slots), min_group_count), device_count) * device_count
    return Layout(np.resize(slots, (group_count, slots.shape[1])))


def compact_layout(
    layout: Layout,
    batch_groups: np.ndarray,
    end_epochs: np.ndarray,
    epoch: int,
    interval: int,
    device_count: int,
) -> Layout:
    """Return the layout at `epoch`, if ended members are dropped every `interval` epochs.

    Rounding depends on the layout. This one depends on `end_epochs` alone (0 for a running member), so a
    resumed run takes the layouts of an uninterrupted one.
    """
    for check_epoch in np.unique(-(-end_epochs[end_epochs > 0] // interval) * interval):
        running = np.flatnonzero((end_epochs == 0) | (end_epochs > check_epoch))
        if check_epoch > epoch or not len(running):
            break
        mean_size = divide_up(len(running), len(np.unique(batch_groups[running])))
        slots = running[
            arrange_groups(batch_groups[running], min(_round_up_to_power(mean_size), layout.group_size))
        ]
        smaller = create_layout(slots, _round_up_to_power(len(slots)), device_count)
        if smaller.slots.size * MIN_SHRINK_FACTOR <= layout.slots.size:
            layout = smaller
    return layout


def _round_up_to_power(count: int) -> int:
    """Round up to a power of 2, so that chunks share their compiled shapes."""
    return 1 << (count - 1).bit_length()
