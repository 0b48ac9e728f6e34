"""One batch's backpropagation for a whole stack of members, in any layout.

It starts at the first layer's pre-activations, since each strategy has its own way to compute them.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnn.core.activations import get_activation_function
from jaxnn.core.costs import encode_targets, quadratic
from jaxnn.core.metrics import decode_classes
from jaxnn.core.network import Layer
from jaxnn.strategies.layouts import Layout, PullBack
from jaxnn.training.batching import Batch
from jaxnn.training.history import TrainingMetrics
from jaxnn.training.state import State
from jaxnn.training.step import add_step_dropout


def backpropagate(
    layout: Layout, members: State, layers: Sequence[Layer], z: Array, batch: Batch
) -> tuple[Array, tuple[Layer, ...], TrainingMetrics]:
    """Differentiate each member's cost of one batch.

    Args:
        layout: The layout of `layers`, `z` and the gradients.
        members: The stack, of which only the settings, the activations and the random keys are read.
        layers: The layers after the first.
        z: The first layer's pre-activations.
        batch: The step's targets and row weights, which the members share.

    Returns:
        The gradient with respect to `z`, the gradients of `layers`, and each member's metrics.
    """
    activate = partial(_apply_activation, layout, members, batch)
    tape = []
    for index, (weights, bias) in enumerate(layers):
        a, pull_back = activate(index, z)
        tape.append((weights, a, pull_back))
        z = layout.multiply(weights, a) + jnp.expand_dims(bias, layout.row_axis)

    row_count = z.shape[layout.row_axis]
    targets = encode_targets(jnp.zeros((row_count, z.shape[1]), z.dtype), batch.y)[None]
    row_shares = layout.convert(batch.weights[None, None] / row_count)
    outputs, costs, delta = _evaluate_cost(
        layout, members, partial(activate, -1), z, layout.convert(targets.mT)
    )
    is_correct = _compare_classes(layout, members, outputs, targets, batch.y[None])
    row_metrics = layout.materialize(jnp.concatenate([costs * row_shares, is_correct * row_shares], axis=1))

    delta, grads = layout.materialize(delta * row_shares), []
    for weights, a, pull_back in reversed(tape):
        grads.append(Layer(layout.multiply_outer(delta, a), delta.sum(layout.row_axis)))
        delta = layout.materialize(pull_back(layout.multiply_transposed(weights, delta)))
    return delta, tuple(reversed(grads)), TrainingMetrics(*layout.convert(row_metrics.sum(layout.row_axis)).T)


def _apply_activation(
    layout: Layout, members: State, batch: Batch, index: int, z: Array
) -> tuple[Array, PullBack]:
    """Apply the activation and the dropout of layer `index`."""
    activation = members.network.activations[index]
    if members.settings.dropout is None and isinstance(activation, str) and activation != "softmax":
        return layout.apply_elementwise(get_activation_function(activation), z)

    def activate_member(member: State, z: Array) -> Array:
        return get_activation_function(add_step_dropout(member, batch).activations[index])(z.T).T

    def activate_stack(z: Array) -> Array:
        return layout.convert(jax.vmap(activate_member)(members, layout.convert(z)))

    a, pull_back = jax.vjp(activate_stack, layout.materialize(z))
    return layout.materialize(a), lambda gradient: pull_back(gradient)[0]


def _evaluate_cost(
    layout: Layout,
    members: State,
    activate: Callable[[Array], tuple[Array, PullBack]],
    z: Array,
    targets: Array,
) -> tuple[Array, Array, Array]:
    """Return the outputs, each row's cost, and that cost's gradient with respect to the logits `z`."""
    sum_neurons = partial(layout.reduce_neurons, jnp.add)
    if members.settings.cost is quadratic:
        outputs, pull_back = activate(z)
        return outputs, sum_neurons((outputs - targets) ** 2) / 2, pull_back(outputs - targets)
    z = layout.materialize(z)
    if members.network.output_activation == "sigmoid":
        (outputs, _), (tail, _) = activate(z), layout.apply_elementwise(jax.nn.softplus, -jnp.abs(z))
        return outputs, sum_neurons(jnp.maximum(z, 0) - targets * z + tail), outputs - targets
    z = z - layout.reduce_neurons(jnp.maximum, z)
    exponentials, _ = layout.apply_elementwise(jnp.exp, z)
    total, target_total = sum_neurons(exponentials), sum_neurons(targets)
    outputs, (log_total, _) = (
        exponentials * layout.materialize(1 / total),
        layout.apply_elementwise(jnp.log, total),
    )
    return outputs, target_total * log_total - sum_neurons(targets * z), outputs * target_total - targets


def _compare_classes(layout: Layout, members: State, outputs: Array, targets: Array, y: Array) -> Array:
    """Return 1 where a member predicts a row's class, else 0. `targets` has the axes (1, rows, neurons)."""

    def decode(values: Array, targets: Array) -> Array:
        return decode_classes(values, members.network.output_activation, targets)[None]

    if outputs.shape[1] == 1:
        predicted = layout.convert(
            jax.vmap(decode)(*jnp.broadcast_arrays(layout.convert(outputs).mT, targets))
        )
    else:
        # The first index of the maximum, as in `argmax`, which a CPU does not vectorize.
        is_largest = (outputs == layout.reduce_neurons(jnp.maximum, outputs)) | jnp.isnan(outputs)
        indices = jax.lax.broadcasted_iota(jnp.int32, outputs.shape, 1)
        predicted = layout.reduce_neurons(jnp.minimum, jnp.where(is_largest, indices, outputs.shape[1]))
    expected = y[:, None] if jnp.issubdtype(y.dtype, jnp.integer) else jax.vmap(decode)(targets, targets)
    return (predicted == layout.materialize(layout.convert(expected))).astype(outputs.dtype)
