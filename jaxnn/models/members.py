"""The distinct networks of a committee, which weights a network by repeating it."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.core.network import Network


class Members(NamedTuple):
    """A committee's networks, without repetition.

    Attributes:
        networks: The distinct networks, in order of first occurrence.
        indices: For each member of the committee, its index in `networks`.
    """

    networks: tuple[Network, ...]
    indices: tuple[int, ...]

    @property
    def counts(self) -> list[int]:
        """The number of times that each of `networks` occurs."""
        return np.bincount(self.indices).tolist()


def find_distinct_members(networks: Sequence[Network]) -> Members:
    """Group `networks` by content, since `device_put` and `tree.map` do not preserve identity."""
    if len(networks) == 1:
        return Members(tuple(networks), (0,))
    index_by_key: dict[Any, int] = {}
    indices = tuple(index_by_key.setdefault(_compute_key(net), len(index_by_key)) for net in networks)
    return Members(tuple(networks[indices.index(index)] for index in range(len(index_by_key))), indices)


def _compute_key(net: Network) -> Any:
    leaves, structure = jax.tree.flatten(net)
    arrays = map(np.asarray, leaves)
    return structure, tuple(
        (array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()) for array in arrays
    )
