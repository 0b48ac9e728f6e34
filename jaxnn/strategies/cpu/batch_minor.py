"""Any optimizer on activations of shape (members, neurons, rows), vectorized over the rows of a batch.

With the rows last, a narrow layer fills whole vectors too, and sums over the neurons are elementwise.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnn.core.embedding import embed_inputs
from jaxnn.core.network import Layer, Network
from jaxnn.core.parameters import count_parameters
from jaxnn.strategies.backpropagation import backpropagate
from jaxnn.strategies.base import EpochStrategy
from jaxnn.strategies.cpu.budget import scan_nonempty_steps
from jaxnn.strategies.cpu.layout import BatchMinorLayout
from jaxnn.strategies.cpu.tiling import map_tiles
from jaxnn.strategies.mapping import get_member
from jaxnn.training.batching import Batch, BatchPlan, load_batch, plan_batches
from jaxnn.training.data import TrainingData
from jaxnn.training.history import TrainingMetrics, average_batches
from jaxnn.training.optimizers import compute_schedule_factor
from jaxnn.training.state import State
from jaxnn.training.step import add_step_dropout, apply_gradients
from jaxnn.training.weighting import compute_batch_cost

MAX_TILE_VALUES = 2**17
"""The parameters and activations of one tile: in float32, the 512 KiB of a core's private cache."""


def run_batch_minor_epoch(members: State, data: TrainingData) -> tuple[State, TrainingMetrics]:
    """Train the stack in tiles that fit the cache, or one member at a time if it has an embedding."""
    sizes = members.network.sizes
    tile_size = MAX_TILE_VALUES // (count_parameters(sizes) + sum(sizes[1:]) * members.settings.batch_size)
    tile_size = 1 if members.network.embedding else tile_size
    return map_tiles(partial(_run_tile, data=data), members, tile_size)


def _run_tile(members: State, data: TrainingData) -> tuple[State, TrainingMetrics]:
    layout, plan = BatchMinorLayout(), plan_batches(get_member(members), data)

    def run_step(carry: tuple[Network, Any], step_plan: BatchPlan) -> tuple[Any, Array]:
        batch = load_batch(data, step_plan, members.settings.distort)
        x, ((weights, bias), *layers) = batch.x, carry[0].layers
        if embedding := carry[0].embedding:
            x, pull_back = jax.vjp(partial(embed_inputs, x=x), get_member(embedding))
        z = layout.multiply_inputs(weights, x) + jnp.expand_dims(bias, layout.row_axis)
        delta, later_grads, metrics = backpropagate(layout, members, layers, z, batch)
        first_grads = Layer(layout.multiply_inputs_outer(delta, x), delta.sum(layout.row_axis))
        grads = replace(carry[0], layers=(first_grads, *later_grads))
        if embedding:
            grads = replace(grads, embedding=get_member(pull_back(delta[0].T @ weights[0])[0], None))
        if members.settings.optimizer is not None:  # plain SGD reads each gradient only once
            grads = layout.materialize(grads)
        updated = jax.vmap(partial(_update_member, batch))(members, carry, grads, metrics.cost)
        return updated, jnp.stack(metrics)  # one array is recorded by one kernel

    initial = members.network, members.optimizer_state
    if members.settings.steps is None:
        (network, optimizer_state), metrics = jax.lax.scan(run_step, initial, plan)
    else:
        metrics = jnp.zeros((len(plan.size), 2, len(members.diverged_at)), members.network.dtype)
        (network, optimizer_state), metrics = scan_nonempty_steps(run_step, initial, plan, metrics)
    averages = average_batches(TrainingMetrics(*metrics.swapaxes(0, 1)), plan.size)
    return replace(members, network=network, optimizer_state=optimizer_state), averages


def _update_member(
    batch: Batch, member: State, carry: tuple[Network, Any], grads: Network, cost: Array
) -> tuple[Network, Any]:
    def compute_cost(net: Network) -> Array:
        net = add_step_dropout(replace(member, network=net), batch)
        return compute_batch_cost(member.settings.cost, net, batch)

    state = replace(member, network=carry[0], optimizer_state=carry[1])
    if member.settings.schedule is not None:
        # Without the barrier, XLA compiles the schedule again into the update of every array.
        factor = jax.lax.optimization_barrier(
            compute_schedule_factor(member.settings, batch.number, batch.time)
        )
        state = replace(state, settings=replace(member.settings, schedule=lambda _: factor))
    state = apply_gradients(state, grads, batch, value=cost, grad=grads, value_fn=compute_cost)
    return state.network, state.optimizer_state


BATCH_MINOR = EpochStrategy(
    "batch_minor", lambda workload: workload.has_builtin_functions, run_batch_minor_epoch
)
