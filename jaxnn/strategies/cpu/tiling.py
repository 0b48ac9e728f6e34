"""Training a stack as consecutive tiles of members, each of which stays in the cache for a whole epoch."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.strategies.mapping import map_leading_axis


def map_tiles[T](run_tile: Callable[[T], Any], stack: T, max_size: int) -> Any:
    """Split the leading axis of `stack` into equal tiles, apply `run_tile` to each in turn, and join the results.

    A tile has at most `max_size` entries. Copies of the last entry fill the last tile.
    """
    length = len(jax.tree.leaves(stack)[0])
    tile_count = -(-length // max(max_size, 1))
    tile_size = -(-length // tile_count)
    padding = -length % tile_size

    def split_leaf(leaf: jax.Array) -> jax.Array:
        padded = (
            jnp.concatenate([leaf, jnp.broadcast_to(leaf[-1], (padding, *leaf.shape[1:]))])
            if padding
            else leaf
        )
        return padded.reshape(len(padded) // tile_size, tile_size, *leaf.shape[1:])

    results = map_leading_axis(run_tile, is_sequential=True)(jax.tree.map(split_leaf, stack))
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:length], results)
