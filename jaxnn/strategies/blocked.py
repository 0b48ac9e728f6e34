"""Blocked SGD: several plain steps with one read and one write of the first layer's weights.

Let Xⱼ be the inputs of step j, as rows, and Dⱼ = η ∂C/∂Zⱼ the scaled gradient at the first layer's
pre-activations. Step j changes that layer's weights by −Dⱼᵀ Xⱼ, so

    Zₖ = Xₖ W₀ᵀ − Σ_{j<k} (Xₖ Xⱼᵀ) Dⱼ    and, after the block,    W = W₀ − Σⱼ Dⱼᵀ Xⱼ.

It is the same arithmetic in another order: three large products in place of many thin ones. The members'
first layers are one matrix, so they also share the Gram matrix X Xᵀ.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.core.network import Layer, Network
from jaxnn.core.updates import decay_weights, sgd_step
from jaxnn.strategies.backpropagation import backpropagate
from jaxnn.strategies.base import Workload
from jaxnn.strategies.layouts import Layout
from jaxnn.strategies.mapping import get_member, map_leading_axis
from jaxnn.training.batching import Batch, BatchPlan, load_batch, plan_batches
from jaxnn.training.data import TrainingData
from jaxnn.training.history import TrainingMetrics, average_batches
from jaxnn.training.state import State
from jaxnn.training.step import compute_learning_rate

MAX_GRAM_INPUT = 2.0**32
"""A row with a larger value is scaled down to this, so that the Gram matrix cannot overflow in float32."""


def is_plain_sgd(workload: Workload) -> bool:
    """Whether every step subtracts a multiple of the built-in cost's gradient."""
    return workload.has_builtin_step and workload.settings.optimizer is None


def run_blocked_epoch(
    layout: Layout, block_rows: int, members: State, data: TrainingData
) -> tuple[State, TrainingMetrics]:
    """Train a stack in a member-minor `layout`, in blocks of as many batches as fit in `block_rows` rows."""
    block_steps = max(block_rows // members.settings.batch_size, 1)
    plan = plan_batches(get_member(members), data, block_steps)

    def run_block(net: Network, block_plan: BatchPlan) -> tuple[Network, TrainingMetrics]:
        block = map_leading_axis(partial(load_batch, data, distort=members.settings.distort))(block_plan)
        return _run_block_steps(layout, members, net, block)

    blocks = jax.tree.map(lambda leaf: leaf.reshape(-1, block_steps, *leaf.shape[1:]), plan)
    net, metrics = jax.lax.scan(run_block, layout.convert(members.network), blocks)
    metrics = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), metrics)
    return replace(members, network=layout.convert(net)), average_batches(metrics, plan.size)


@jax.numpy_rank_promotion("allow")  # a value for each member broadcasts against member-minor arrays
def _run_block_steps(
    layout: Layout, members: State, net: Network, block: Batch
) -> tuple[Network, TrainingMetrics]:
    """Take one block's steps; an empty batch changes nothing. Weight decay scales W₀ and each Dⱼ."""
    (weights, bias), *later_layers = net.layers
    (step_count, batch_size, input_size), decay = block.x.shape, members.settings.weight_decay
    step_shape = (batch_size, *bias.shape)

    def run_step(carry: tuple, inputs: tuple) -> tuple[Any, TrainingMetrics]:
        deltas, retained, bias, rest = carry
        index, batch, z, gram, row_scales = inputs
        correction = (gram @ deltas.reshape(len(x), -1)).reshape(step_shape)
        z = ((z if decay is None else z * retained) - correction) * row_scales + bias
        delta, grads, metrics = backpropagate(layout, members, rest.layers, z, batch)
        rate = (batch.size > 0) * jax.vmap(compute_learning_rate, (0, None))(members.settings, batch)
        if decay is not None:
            factor = 1 - rate * decay
            deltas, retained, rest = deltas * factor, retained * factor, decay_weights(rest, factor)
        deltas = jax.lax.dynamic_update_index_in_dim(deltas, rate * (delta * row_scales), index, axis=0)
        rest = sgd_step(rest, replace(rest, layers=grads), rate)
        return (deltas, retained, bias - rate * delta.sum(axis=0), rest), metrics

    # X is diag(row_scales) x. The scales are exactly 1 for inputs up to `MAX_GRAM_INPUT`.
    row_scales = jnp.maximum(jnp.abs(block.x).max(axis=-1, keepdims=True) / MAX_GRAM_INPUT, 1)
    x = (block.x * (1 / row_scales)).reshape(-1, input_size)
    z = layout.multiply_inputs(weights, x).reshape(step_count, *step_shape)
    gram = (x @ x.T).reshape(step_count, batch_size, -1)
    initial = jnp.zeros_like(z), jnp.ones_like(bias[0]), bias, replace(net, layers=tuple(later_layers))
    inputs = jnp.arange(step_count), block, z, gram, row_scales[..., None]
    (deltas, retained, bias, rest), metrics = jax.lax.scan(run_step, initial, inputs)
    change = layout.multiply_inputs_outer(jax.lax.collapse(deltas, 0, 2), x)
    weights = (weights if decay is None else weights * retained) - change
    return replace(net, layers=(Layer(weights, bias), *rest.layers)), metrics
