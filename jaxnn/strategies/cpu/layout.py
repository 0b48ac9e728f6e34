"""The batch-minor layout, as loops that a CPU vectorizes along the last axis."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier
from jaxtyping import Array

from jaxnn.strategies.layouts import Layout, PullBack

MAX_FUSED_TERMS = 12
"""The most terms of a sum in one loop. A sum of 32 products took a third of the time as three loops."""


class BatchMinorLayout(Layout):
    """Activations are (members, neurons, rows), and weights keep a plain stack's shape, (members, outputs, inputs).

    Short sums are unrolled, since XLA does not vectorize across a reduction, and barriers keep the loops apart.
    """

    row_axis = 2

    def convert[T](self, tree: T) -> T:
        return tree

    def multiply_inputs(self, weights: Array, x: Array) -> Array:
        return jnp.inner(weights.reshape(-1, x.shape[1]), x).reshape(len(weights), -1, len(x))

    def multiply_inputs_outer(self, delta: Array, x: Array) -> Array:
        return (delta.reshape(-1, len(x)) @ x).reshape(len(delta), -1, x.shape[1])

    def multiply(self, weights: Array, a: Array) -> Array:
        # With 10 terms, one loop took two fifths of a batched product's time.
        return weights @ a if a.shape[1] > MAX_FUSED_TERMS else _multiply_unrolled(weights, a)

    def multiply_transposed(self, weights: Array, delta: Array) -> Array:
        return self.multiply(weights.mT, delta)

    def multiply_outer(self, delta: Array, a: Array) -> Array:
        return delta @ a.mT

    def reduce_neurons(self, operation: Any, values: Array) -> Array:
        if values.shape[1] > MAX_FUSED_TERMS:
            return optimization_barrier(super().reduce_neurons(operation, optimization_barrier(values)))
        return optimization_barrier(_reduce_unrolled(operation, values))

    def apply_elementwise(self, function: Callable[[Array], Array], z: Array) -> tuple[Array, PullBack]:
        if function is jax.nn.relu:  # its gradient needs only the output, so `z` is never stored
            a = optimization_barrier(function(z))
            return a, lambda gradient: jnp.where(a > 0, gradient, 0)
        # Over a short last axis, `exp` is not vectorized and takes six times as long, so `z` is flattened.
        a, pull_back = super().apply_elementwise(
            function, optimization_barrier(optimization_barrier(z).ravel())
        )
        return optimization_barrier(a).reshape(z.shape), lambda delta: pull_back(delta.ravel()).reshape(
            z.shape
        )

    def materialize[T](self, tree: T) -> T:
        return optimization_barrier(tree)


# These two are jitted so that each shape's unrolled terms are traced once.
@jax.jit
def _multiply_unrolled(left: Array, right: Array) -> Array:
    return reduce(jnp.add, (left[:, :, term, None] * right[:, None, term] for term in range(right.shape[1])))


@partial(jax.jit, static_argnums=0)
def _reduce_unrolled(operation: Any, values: Array) -> Array:
    return reduce(
        operation, (jax.lax.index_in_dim(values, index, axis=1) for index in range(values.shape[1]))
    )
