"""Epochs under a caller's own `jit`, `vmap`, `grad` or `shard_map`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn._utils.tracing import call_with_portable_fallback, get_platform, get_varying_axes
from jaxnn.core.costs import COSTS
from jaxnn.core.metrics import METRICS
from jaxnn.core.updates import sgd_step
from jaxnn.strategies.base import REFERENCE, describe_workload
from jaxnn.strategies.mapping import get_member
from jaxnn.strategies.selection import select_strategy, train_members
from jaxnn.training.augmentation import Distortion, jitter
from jaxnn.training.data import TrainingData
from jaxnn.training.epoch import run_epoch
from jaxnn.training.history import Metrics, TrainingMetrics
from jaxnn.training.monitoring import (
    advance_counters,
    evaluate_probes,
    finish_epoch,
    validate_if_due,
    validate_member,
)
from jaxnn.training.sampling import uses_sampling
from jaxnn.training.settings import BUILTIN_OPTIMIZERS
from jaxnn.training.state import State

type Update = tuple[Any, Any, TrainingMetrics]
"""The network and the optimizer state after an epoch's steps, and their metrics."""

_BUILTIN_FUNCTIONS = (
    None,
    sgd_step,
    jitter,
    *COSTS.values(),
    *METRICS.values(),
    *BUILTIN_OPTIMIZERS,
)


@partial(jax.jit, static_argnames="epoch_count")
def scan_epochs(
    state: State, data: TrainingData, validation: TrainingData | None, epoch_count: int
) -> tuple[State, Metrics, dict[str, Any]]:
    """Run `epoch_count` epochs; return the state, each epoch's metrics, and the probes' values."""
    interval = state.settings.probe_every or 1

    def run_one(before: State, _: None) -> tuple[State, Any]:
        after, metrics = advance_member(before, data, validation)
        return after, (metrics, evaluate_probes(after, before.running))

    state, (metrics, probes) = jax.lax.scan(run_one, state, length=epoch_count)
    return state, metrics, {name: values[interval - 1 :: interval] for name, values in probes.items()}


def advance_member(
    state: State, data: TrainingData, validation: TrainingData | None
) -> tuple[State, Metrics]:
    """Run one whole epoch. A caller's `vmap` of it takes the same strategies as a sweep."""
    settings = state.settings
    functions = (
        settings.cost,
        settings.schedule,
        settings.update,
        settings.step,
        settings.optimizer,
        settings.distort,
    )
    is_builtin = all(
        isinstance(each, str | Distortion) or each in _BUILTIN_FUNCTIONS
        for each in (*functions, *state.network.activations)
    )
    # A user's function may close over a traced value, which custom rules for `vmap` and `jvp` cannot reach.
    run_steps: Callable[[State, TrainingData], Update]
    if is_builtin and not get_varying_axes(state):
        run_steps = _run_differentiable
    else:
        run_steps = _run_selected if settings.strategy else _run_reference
    network, optimizer_state, training = run_steps(state, data)
    trained = advance_counters(replace(state, network=network, optimizer_state=optimizer_state), data)
    return finish_epoch(state, trained, training, validate_if_due(validate_member, trained, validation), data)


def _run_reference(state: State, data: TrainingData) -> Update:
    state, metrics = run_epoch(state, data)
    return state.network, state.optimizer_state, metrics


def _run_selected(state: State, data: TrainingData) -> Update:
    return get_member(_run_stack(get_member(state, None), data, group_size=1))


def _run_stack(members: State, data: TrainingData, group_size: int) -> Update:
    group_count = len(members.diverged_at) // group_size
    workload = describe_workload(
        get_platform(), members.network, members.settings, data.row_count, group_size, group_count
    )

    def run_on(platform: str, members: State, data: TrainingData) -> Update:
        trained, metrics = train_members(replace(workload, platform=platform), members, data)
        return trained.network, trained.optimizer_state, metrics

    if workload.settings.strategy or select_strategy(workload) is REFERENCE:
        return run_on(workload.platform, members, data)
    # The caller may export this trace or lower it for another platform, where a kernel cannot run.
    run_selected, run_portable = partial(run_on, workload.platform), partial(run_on, "other")
    if workload.platform == "cpu":
        return call_with_portable_fallback(run_selected, run_portable, members, data)
    return jax.lax.platform_dependent(members, data, cuda=run_selected, default=run_portable)


_run_mappable = jax.custom_batching.custom_vmap(_run_selected)


@_run_mappable.def_vmap
def _run_mapped(member_count: int, is_mapped: Any, state: State, data: TrainingData) -> tuple[Update, Any]:
    mapped_state, mapped_data = is_mapped
    members = jax.tree.map(
        lambda flag, leaf: leaf if flag else jnp.broadcast_to(leaf, (member_count, *leaf.shape)),
        mapped_state,
        state,
    )
    flags = mapped_state.settings
    batch_flags = mapped_state.counters, mapped_data, flags.steps, flags.label_noise
    has_own_batches = any(jax.tree.leaves(batch_flags)) or (uses_sampling(state.settings) and flags.seed)
    if member_count == 0:
        update = jax.vmap(_run_reference, (0, data.get_group_axes()))(members, data)
    else:
        update = _run_stack(members, data, 1 if has_own_batches else member_count)
    return update, jax.tree.map(lambda _: True, update)


# Strategies and `custom_vmap` cannot be differentiated in reverse mode, so derivatives use the reference.
_run_differentiable = jax.custom_jvp(lambda state, data: _run_mappable(state, data))
_run_differentiable.defjvp(partial(jax.jvp, _run_reference))
