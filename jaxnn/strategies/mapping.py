"""Applying one member's function to a stack, whose leaves have a leading member axis."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxnn.training.data import TrainingData


def get_member[T](stack: T, index: Any = 0) -> T:
    """Index the leading axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], stack)


def map_leading_axis(
    function: Callable[..., Any], in_axes: Any = 0, is_sequential: bool = False
) -> Callable[..., Any]:
    """Return `vmap(function, in_axes)`, or the same as a loop. The first argument is always mapped.

    An axis of length 1 is squeezed, so that a lone network compiles to the unbatched program.
    """

    def run_mapped(*arguments: Any) -> Any:
        # `in_axes` is a prefix of the arguments, so each of its entries stands for a subtree.
        def index_subtree(index: Any, axis: int | None, subtree: Any) -> Any:
            return subtree if axis is None else get_member(subtree, index)

        def run_one(index: Any) -> Any:
            return function(
                *jax.tree.map(
                    partial(index_subtree, index), in_axes, arguments, is_leaf=lambda axis: axis is None
                )
            )

        length = len(jax.tree.leaves(arguments[0])[0])
        if length == 1:
            return get_member(run_one(0), None)
        if is_sequential and length:
            return jax.lax.map(run_one, np.arange(length, dtype=np.int32))
        return jax.vmap(function, in_axes)(*arguments)

    return run_mapped


def map_members[T](
    function: Callable[[Any, TrainingData], T],
    stack: Any,
    data: TrainingData,
    group_size: int,
    is_sequential: bool = False,
) -> T:
    """Apply `function` to each member and its data, which may have an entry for each group of `group_size` members."""
    run_group, axes = map_leading_axis(function, (0, None), is_sequential), data.get_group_axes()
    if not jax.tree.leaves(axes):  # shared data: one product serves all groups
        return run_group(stack, data)
    return ungroup_members(
        map_leading_axis(run_group, (0, axes), is_sequential)(group_members(stack, group_size), data)
    )


def group_members[T](stack: T, group_size: int) -> T:
    """Reshape the member axis to (groups, group_size)."""
    return jax.tree.map(
        lambda leaf: leaf.reshape(len(leaf) // group_size, group_size, *leaf.shape[1:]), stack
    )


def ungroup_members[T](groups: T) -> T:
    """Invert `group_members`."""
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), groups)
