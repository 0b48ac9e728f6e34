"""The host loop: many epochs of a stack of members, in a few compiled calls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from jaxnn._utils.devices import gather_arrays
from jaxnn._utils.tracing import get_platform
from jaxnn.core.parameters import count_parameters
from jaxnn.strategies.base import Workload, describe_workload
from jaxnn.strategies.mapping import map_leading_axis, map_members
from jaxnn.strategies.selection import get_compiler_options, should_score_sequentially, train_members
from jaxnn.training.data import TrainingData
from jaxnn.training.history import Metrics, ValidationMetrics
from jaxnn.training.monitoring import (
    advance_counters,
    evaluate_probes,
    finish_epoch,
    validate_if_due,
    validate_member,
)
from jaxnn.training.state import State

MAX_EPOCHS_PER_CALL = 256
# A call's log holds at most this many epochs times members, and this many probe values.
MAX_LOG_ENTRIES, MAX_PROBE_VALUES = 2**16, 2**22
# This much of `estimate_epoch_work` takes a CPU a few tenths of a second: long beside a call, short for Ctrl-C.
# An accelerator takes less, and has the next call queued while it runs one.
WORK_PER_CALL = 1e10


@dataclass(frozen=True)
class EpochLog:
    """The records of one call, still on the device. `first_epoch` epochs came before it."""

    first_epoch: int
    epoch_count: int
    probe_count: int
    metric_buffer: Array
    probe_buffers: dict[str, Array]

    def fetch(self) -> tuple[Metrics, dict[str, np.ndarray]]:
        """Wait for the call. Metrics have shape (members, epochs), and probes (members, evaluations, ...)."""
        metrics, probes = gather_arrays((self.metric_buffer, self.probe_buffers))
        values = Metrics._make(np.moveaxis(metrics[..., : self.epoch_count], 1, 0))
        return values, {name: np.asarray(buffer)[:, : self.probe_count] for name, buffer in probes.items()}


def iterate_epochs(
    members: State,
    data: TrainingData,
    validation: TrainingData | None,
    epoch_count: int,
    *,
    group_size: int = 1,
    mesh: Mesh | None = None,
    first_epoch: int | None = None,
) -> Iterator[tuple[State, EpochLog]]:
    """Run `epoch_count` more epochs, yielding the stack and the log after each call, without waiting for it.

    Each `group_size` consecutive members share their batches. With a `mesh` of one axis, each device takes an
    equal number of whole groups. The iteration ends early once no member is running; the host stays at most two
    calls ahead of the device, so `KeyboardInterrupt` is handled promptly.
    """
    run_call, capacity = _plan_calls(members, data, group_size, mesh)
    interval = members.settings.probe_every or 1
    if first_epoch is None:
        first_epoch = int(gather_arrays(members.counters.epoch).max())
    previous_running = None
    for epoch in range(first_epoch, first_epoch + epoch_count, capacity):
        count = min(capacity, first_epoch + epoch_count - epoch)
        with jax.debug_nans(False), jax.debug_infs(False):  # a log marks missing values with NaN
            members, running, *buffers = run_call(members, data, validation, np.int32(count))
        yield members, EpochLog(epoch, count, (epoch + count) // interval - epoch // interval, *buffers)
        if previous_running is not None and not gather_arrays(previous_running).any():
            return
        previous_running = running


def compile_epochs(
    members: State, data: TrainingData, validation: TrainingData | None, group_size: int
) -> None:
    """Compile what `iterate_epochs` runs on one device. The leaves of `members` may be only shapes."""
    run_call, _ = _plan_calls(members, data, group_size, None)
    run_call.lower(members, data, validation, np.int32(0)).compile()


def estimate_epoch_work(workload: Workload) -> float:
    """Estimate an epoch's cost in multiplications of the forward pass, counting each step's overhead too."""
    member_count = workload.member_count * workload.group_count
    return workload.row_count * (
        member_count * (count_parameters(workload.sizes) + 2000) + 2e5 / workload.batch_size
    )


def advance_stack(
    workload: Workload, members: State, data: TrainingData, validation: TrainingData | None
) -> tuple[State, Metrics]:
    """Run one whole epoch of every member: the steps, then validation and the checks for stopping."""
    trained, training = train_members(workload, members, data)
    trained = advance_counters(trained, data)

    def validate_stack(stack: State, rows: TrainingData) -> ValidationMetrics:
        return map_members(
            validate_member, stack, rows, workload.member_count, should_score_sequentially(workload, rows)
        )

    def finish_member(results: tuple[State, State, Any, Any], rows: TrainingData) -> tuple[State, Metrics]:
        return finish_epoch(*results, rows)

    results = members, trained, training, validate_if_due(validate_stack, trained, validation)
    return map_members(finish_member, results, data, workload.member_count)


def _run_epochs(
    platform: str,
    group_size: int,
    capacity: int,
    members: State,
    data: TrainingData,
    validation: Any,
    count: Array,
) -> tuple[State, Array, Array, dict[str, Array]]:
    """Run up to `count` epochs, while any member runs. `count` is traced, so all calls share one program."""
    workload, interval = (
        _describe_stack(platform, members, data, group_size),
        members.settings.probe_every or 1,
    )
    first_epoch = members.counters.epoch[0]

    def should_continue(carry: tuple) -> Array:
        return (carry[0] < count) & carry[1].running.any()

    def advance_epoch(carry: tuple) -> tuple:
        index, before, metric_buffer, probe_buffers = carry
        after, metrics = advance_stack(workload, before, data, validation)
        epoch = first_epoch + index + 1

        def record_probes(buffers: dict[str, Array]) -> dict[str, Array]:
            slot = epoch // interval - first_epoch // interval - 1
            values = map_leading_axis(evaluate_probes)(after, before.running)
            return {name: buffer.at[:, slot].set(values[name]) for name, buffer in buffers.items()}

        if probe_buffers:
            probe_buffers = jax.lax.cond(epoch % interval == 0, record_probes, dict, probe_buffers)
        return index + 1, after, metric_buffer.at[..., index].set(jnp.stack(metrics, axis=-1)), probe_buffers

    metric_buffer = jnp.full(
        (len(members.diverged_at), len(Metrics._fields), capacity), jnp.nan, members.best.score.dtype
    )
    probe_buffers = {
        name: jnp.full((value.shape[0], -(-capacity // interval), *value.shape[1:]), jnp.nan, value.dtype)
        for name, value in _get_probe_shapes(members).items()
    }
    initial = jnp.int32(0), members, metric_buffer, probe_buffers
    _, after, metric_buffer, probe_buffers = jax.lax.while_loop(should_continue, advance_epoch, initial)
    after = replace(after, counters=after.counters._replace(epoch=members.counters.epoch + count))
    return after, after.running, metric_buffer, probe_buffers


def _plan_calls(members: State, data: TrainingData, group_size: int, mesh: Mesh | None) -> tuple[Any, int]:
    """Return the jitted function of a call, and the most epochs that it runs."""
    platform = get_platform((members.network, data))
    workload = _describe_stack(platform, members, data, group_size, mesh.size if mesh else 1)
    options, capacity = get_compiler_options(workload), _count_epochs_per_call(workload, members)
    return _compile_call(tuple(options.items()), platform, group_size, capacity, mesh), capacity


@cache
def _compile_call(
    options: tuple[tuple[str, Any], ...], platform: str, group_size: int, capacity: int, mesh: Mesh | None
) -> Callable[..., Any]:
    def run_epochs(members: State, data: TrainingData, validation: TrainingData | None, count: Array) -> Any:
        run_local = partial(_run_epochs, platform, group_size, capacity)
        if mesh is None:
            return run_local(members, data, validation, count)
        # Devices exchange nothing: each takes its members, and its groups' data.
        sharded, replicated = PartitionSpec(*mesh.axis_names), PartitionSpec()
        data_specs = jax.tree.map(
            lambda axis: replicated if axis is None else sharded,
            (data.get_group_axes(), validation and validation.get_group_axes()),
            is_leaf=lambda axis: axis is None,
        )
        in_specs = sharded, *data_specs, replicated
        run_sharded = jax.shard_map(
            run_local, mesh=mesh, in_specs=in_specs, out_specs=sharded, check_vma=False
        )
        return run_sharded(members, data, validation, count)

    return jax.jit(run_epochs, compiler_options=dict(options))


def _describe_stack(
    platform: str, members: State, data: TrainingData, group_size: int, device_count: int = 1
) -> Workload:
    group_count = len(members.diverged_at) // (group_size * device_count)
    return describe_workload(
        platform, members.network, members.settings, data.row_count, group_size, group_count
    )


def _count_epochs_per_call(workload: Workload, members: State) -> int:
    probe_size = sum(value.size for value in _get_probe_shapes(members).values())
    limit = min(
        MAX_EPOCHS_PER_CALL,
        WORK_PER_CALL // estimate_epoch_work(workload),
        MAX_LOG_ENTRIES // (workload.member_count * workload.group_count),
        MAX_PROBE_VALUES * (members.settings.probe_every or 1) // max(probe_size, 1),
    )
    return max(int(limit), 1)


def _get_probe_shapes(members: State) -> dict[str, Any]:
    return _evaluate_stack_probes.eval_shape(members) if members.settings.probes else {}


@jax.jit
def _evaluate_stack_probes(members: State) -> dict[str, Array]:
    return jax.vmap(evaluate_probes)(members, members.running)
