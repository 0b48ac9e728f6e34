"""The plain step: one mini-batch, one gradient, one update."""

from dataclasses import replace
from typing import Any

import jax
import optax
from jaxtyping import Array

from jaxnn.core.network import Network, apply
from jaxnn.core.updates import add_dropout, decay_weights
from jaxnn.training.batching import Batch, BatchPlan
from jaxnn.training.keys import derive_dropout_key
from jaxnn.training.mixed_precision import use_bfloat16_products
from jaxnn.training.optimizers import compute_schedule_factor, compute_updates
from jaxnn.training.settings import Settings
from jaxnn.training.state import State
from jaxnn.training.weighting import compute_batch_cost


def plain_step(state: State, batch: Batch) -> tuple[State, tuple[Array, Array]]:
    """Differentiate one batch's cost with `jax.grad`, and update the network.

    Args:
        state: The state before the step.
        batch: The step's examples.

    Returns:
        The next state, and the batch's cost and outputs before the update.
    """

    def compute_cost(net: Network) -> tuple[Array, Array]:
        net = use_bfloat16_products(net) if state.settings.bfloat16 else net
        net = add_step_dropout(replace(state, network=net), batch)
        return compute_batch_cost(state.settings.cost, net, batch), apply(net, batch.x)

    (cost, outputs), grads = jax.value_and_grad(compute_cost, has_aux=True)(state.network)
    line_search_args = {"value": cost, "grad": grads, "value_fn": lambda net: compute_cost(net)[0]}
    return apply_gradients(state, grads, batch, **line_search_args), (cost, outputs)


def apply_gradients(state: State, grads: Network, batch: Batch | BatchPlan, **extra_args: Any) -> State:
    """Decay the weights and apply the update rule or the optimizer, in at least float32."""
    settings, optimizer_state = state.settings, state.optimizer_state
    net, grads = optax.tree.cast((state.network, grads), settings.learning_rate.dtype)
    rate = compute_learning_rate(settings, batch)
    decayed = net if settings.weight_decay is None else decay_weights(net, 1 - rate * settings.weight_decay)
    if settings.optimizer is None:
        net = settings.update(decayed, grads, rate)
    else:
        factor = compute_schedule_factor(settings, batch.number, batch.time)
        updates, optimizer_state = compute_updates(
            settings, factor, grads, optimizer_state, net, **extra_args
        )
        net = optax.apply_updates(decayed, updates)
    if net.embedding and decayed.embedding:  # an optimizer's own weight decay must not move the bin edges
        net = replace(net, embedding=replace(net.embedding, edges=decayed.embedding.edges))
    return replace(state, network=optax.tree.cast_like(net, state.network), optimizer_state=optimizer_state)


def compute_learning_rate(settings: Settings, batch: Batch | BatchPlan) -> Array:
    """Compute η for this step."""
    return settings.learning_rate * compute_schedule_factor(settings, batch.number, batch.time)


def add_step_dropout(state: State, batch: Batch | BatchPlan) -> Network:
    """Return the network with this step's dropout masks in its activations."""
    if state.settings.dropout is None:
        return state.network
    key = derive_dropout_key(state.counters.key, state.settings.seed, batch.number)
    return add_dropout(state.network, key, state.settings.dropout)
