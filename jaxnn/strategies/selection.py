"""Selecting the strategy for a workload, and running it on every group of a stack."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, wraps
from typing import Any

import jax

from jaxnn._utils.tracing import get_platform, is_inside_transformation
from jaxnn.core.parameters import count_parameters
from jaxnn.errors import InputError
from jaxnn.strategies.base import REFERENCE, EpochStrategy, Workload
from jaxnn.strategies.cpu import selection as cpu
from jaxnn.strategies.gpu import selection as gpu
from jaxnn.strategies.mapping import group_members, map_leading_axis, ungroup_members
from jaxnn.training.data import TrainingData
from jaxnn.training.history import TrainingMetrics
from jaxnn.training.state import State

STRATEGIES = {strategy.name: strategy for strategy in (REFERENCE, *cpu.STRATEGIES, *gpu.STRATEGIES)}

GROUP_OVERHEAD = 2
"""Gathering a group's batches takes about as long as training this many more members on them. On a CPU, sweeps with
uneven groups ran at 1.0 to 1.1 times the speed with 0 and with 16. It has not been timed on an accelerator."""

# Any other platform takes the reference epoch, with XLA's default options.
_PLATFORM_RULES: dict[str, Any] = {"cpu": cpu, "gpu": gpu}


def select_strategy(workload: Workload) -> EpochStrategy:
    """Return the strategy that `strategy=` names, else the fastest one measured on the platform."""
    name = workload.settings.strategy
    if name is None:
        rules = _PLATFORM_RULES.get(workload.platform)
        return rules.select_strategy(workload) if rules else REFERENCE
    if name not in STRATEGIES or not STRATEGIES[name].is_applicable(workload):
        choices = ", ".join(key for key, strategy in STRATEGIES.items() if strategy.is_applicable(workload))
        reason = "does not apply to this network, settings and device" if name in STRATEGIES else "is unknown"
        raise InputError(f"strategy={name!r} {reason}. Choose from {choices}.")
    return STRATEGIES[name]


def get_max_chunk_size(workload: Workload) -> int | None:
    """Return the most members that should train as one stack on a device; None if only memory limits it."""
    rules = _PLATFORM_RULES.get(workload.platform)
    return rules.get_max_chunk_size(workload) if rules else None


def estimate_group_overhead(workload: Workload) -> float:
    """Return the cost of training on one more batch order, as a number of members."""
    parameter_count = select_strategy(workload).group_parameter_count
    return GROUP_OVERHEAD if parameter_count is None else parameter_count / count_parameters(workload.sizes)


def should_score_sequentially(workload: Workload, data: TrainingData) -> bool:
    """Return whether a loop over the members measures them on `data` faster than `vmap` does."""
    return workload.platform == "cpu" and cpu.should_score_sequentially(workload, data.row_count)


def get_compiler_options(workload: Workload) -> dict[str, Any]:
    """Return the XLA options for a direct call, except those that the user sets in XLA_FLAGS or through JAX."""
    rules = _PLATFORM_RULES.get(workload.platform)
    return _omit_user_options(rules.get_compiler_options(workload) if rules else {})


def jit_with_fast_compilation(function: Callable[..., Any], **jit_options: Any) -> Callable[..., Any]:
    """Apply `jit` to a function that runs for less time than it compiles, with `cpu.COMPILER_OPTIONS` on a CPU."""

    @cache
    def get_jitted(**options: Any) -> Callable[..., Any]:
        return jax.jit(function, compiler_options=options, **jit_options)

    @wraps(function)
    def run_jitted(*arguments: Any) -> Any:
        is_direct_on_cpu = get_platform() == "cpu" and not is_inside_transformation()
        return get_jitted(**_omit_user_options(cpu.COMPILER_OPTIONS if is_direct_on_cpu else {}))(*arguments)

    return run_jitted


def _omit_user_options(options: Mapping[str, Any]) -> dict[str, Any]:
    user_flags = {flag.lstrip("-").partition("=")[0] for flag in os.environ.get("XLA_FLAGS", "").split()}
    if jax.config.read("jax_disable_most_optimizations"):
        user_flags.add("xla_backend_optimization_level")
    return {name: value for name, value in options.items() if user_flags.isdisjoint({name, f"no{name}"})}


def train_members(workload: Workload, members: State, data: TrainingData) -> tuple[State, TrainingMetrics]:
    """Run one epoch's steps on a stack, in which each `member_count` consecutive members form a group."""
    strategy = select_strategy(workload)
    run_groups = map_leading_axis(strategy.run_epoch, (0, data.get_group_axes()), strategy.is_sequential)
    with jax.named_scope(f"strategy_{strategy.name}"):
        trained, metrics = ungroup_members(run_groups(group_members(members, workload.member_count), data))
    return replace(members, network=trained.network, optimizer_state=trained.optimizer_state), metrics
