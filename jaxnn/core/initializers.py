"""Sampling the initial weights and biases of a network."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from jaxnn._utils.threefry import unroll_key

Initializer = str | Callable[..., Array]
"""One of `INITIALIZER_NAMES`, or a function of (key, (inputs, outputs)), as in `jax.nn.initializers`."""

INITIALIZER_NAMES = ("scaled", "zero_output", "normal")


@partial(jax.jit, static_argnames=("sizes", "initializer"))
def sample_parameters(
    key: Array, sizes: tuple[int, ...], initializer: Initializer, scale: ArrayLike | None
) -> list[tuple[Array, Array]]:
    """Sample each layer's weights, of shape (outputs, inputs), and bias, and multiply both by `scale`."""
    if callable(initializer):
        keys = jax.random.split(key, len(sizes) - 1)
        shapes = enumerate(pairwise(sizes))
        layers = [(initializer(keys[index], shape).T, jnp.zeros(shape[1])) for index, shape in shapes]
    else:
        # One draw for all layers compiles several times faster than a draw for each. Without the barrier,
        # XLA would compile the inverse error function again into each layer's kernel.
        values = jax.random.normal(unroll_key(key), (sum(count_layer_parameters(sizes)),))
        layers = arrange_parameters(jax.lax.optimization_barrier(values), sizes, initializer)
    return layers if scale is None else jax.tree.map(lambda leaf: (scale * leaf).astype(leaf.dtype), layers)


def count_layer_parameters(sizes: Sequence[int]) -> list[int]:
    """Count each layer's weights and biases."""
    return [(input_size + 1) * output_size for input_size, output_size in pairwise(sizes)]


def arrange_parameters(values: Any, sizes: tuple[int, ...], initializer: str) -> list[tuple[Array, Array]]:
    """Turn standard normal `values`, a JAX or NumPy vector, into the layers of a named initializer."""
    xp = values.__array_namespace__()
    draws = xp.split(values, np.cumsum(count_layer_parameters(sizes)[:-1], dtype=int))
    layers = [(draw[n:].reshape(n, m), draw[:n]) for draw, (m, n) in zip(draws, pairwise(sizes), strict=True)]
    if initializer in ("scaled", "zero_output"):
        layers = [(weights / weights.shape[1] ** 0.5, xp.zeros_like(bias)) for weights, bias in layers]
    if initializer == "zero_output":
        layers[-1] = jax.tree.map(xp.zeros_like, layers[-1])
    return layers
