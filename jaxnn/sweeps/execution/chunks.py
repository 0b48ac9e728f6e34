"""Dividing members into chunks that fit memory and keep every core and device busy."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn._utils import devices
from jaxnn._utils.tracing import get_platform
from jaxnn.core.parameters import count_parameters
from jaxnn.errors import InputError
from jaxnn.strategies.base import Workload, describe_workload
from jaxnn.strategies.selection import estimate_group_overhead, get_max_chunk_size
from jaxnn.sweeps.execution.data import DIAGNOSTIC_ROW_COUNT, FoldGroup, SweepData
from jaxnn.sweeps.execution.layout import arrange_groups, choose_group_size, divide_up
from jaxnn.sweeps.grid.config import OPTION_PREFIX, MemberConfig, get_float_dtype
from jaxnn.sweeps.grid.expansion import Grid
from jaxnn.sweeps.grid.table import MemberTable, factorize
from jaxnn.training.history import Metrics
from jaxnn.training.monitoring import evaluate_probes
from jaxnn.training.sampling import count_epochs, get_batch_group, uses_sampling
from jaxnn.training.settings import NUMERIC_SETTINGS, Settings
from jaxnn.training.state import initialize_state

# The working memory of the chunks on a CPU, for each and in all: it should not grow with the number of cores.
MAX_CPU_CHUNK_BYTES, MAX_CPU_TOTAL_BYTES = 2**28, 2**30
# A batch plan holds about this many numbers for each row: indices, targets, weights and their temporaries.
PLAN_NUMBERS_PER_ROW = 8


class StackShape(NamedTuple):
    """The slots of a stack: `width` in all, of which each `group_size` consecutive ones share their batches."""

    width: int
    group_size: int


class Program(NamedTuple):
    """What members must share to train in one stack: a configuration, on data of one shape.

    With a `fixed_shape`, every stack is padded to it, as far as memory allows, so the program compiles once.
    """

    config: MemberConfig
    group: FoldGroup
    workload: Workload
    fixed_shape: StackShape | None = None

    @property
    def epoch_count(self) -> int:
        """The epochs of a full run."""
        return int(count_epochs(self.config.settings, self.group.training.row_count))

    def estimate_member_bytes(self) -> int:
        """Estimate the device memory that one member takes during training."""
        workload, settings, validation = self.workload, self.config.settings, self.group.validation
        scored_rows = validation.row_count if validation else min(workload.row_count, DIAGNOSTIC_ROW_COUNT)
        # The state before and after an epoch and inside its loop, and the gradients.
        count = (3 * _count_state_copies(settings) + 1) * count_parameters(workload.sizes)
        embedding = workload.network.embedding
        embedded_count = math.prod(embedding.weights.shape[:2]) + workload.sizes[0] if embedding else 0
        count += (embedded_count + sum(workload.sizes[1:])) * (4 * workload.batch_size + 2 * scored_rows)
        count += 2 * workload.row_count // workload.batch_size
        if uses_sampling(settings):  # then a member may be a group of its own
            count += (
                PLAN_NUMBERS_PER_ROW * self.group.training.row_count + workload.batch_size * workload.sizes[0]
            )
        if self.group.training.indices is not None:
            count += scored_rows * workload.sizes[0]
        return count * workload.dtype.itemsize


def create_program(data: SweepData, config: MemberConfig, group_index: int) -> Program:
    """Pair a configuration with one of `data.groups`."""
    group = data.groups[group_index]
    template = data.create_template(config, group)
    workload = describe_workload(get_platform(), template, config.settings, group.training.row_count)
    return Program(config, group, workload)


def stack_settings(settings: Settings, table: MemberTable) -> Settings:
    """Return `settings` with a column for each number of the members in `table`, which share a program."""

    def get_column(name: str, dtype: Any) -> Any:
        column = table.get_numbers(name)
        return None if np.isnan(column[0]) else column.astype(dtype)

    dtypes = {int: np.int32, float: get_float_dtype()}
    options = {name: get_column(f"{OPTION_PREFIX}{name}", dtypes[float]) for name in settings.options}
    columns = {name: get_column(name, dtypes[rule.kind]) for name, rule in NUMERIC_SETTINGS.items()}
    return replace(settings, **columns, options=options)


def compute_batch_groups(settings: Settings, table: MemberTable) -> np.ndarray:
    """Number the members of one program, alike if they train on the same batches."""
    columns = table.get_numbers("fold"), *get_batch_group(stack_settings(settings, table))
    return factorize(columns, len(table))[1]


def partition_members(program: Program, table: MemberTable) -> tuple[list[np.ndarray], int, int]:
    """Return the rows of each chunk, and the width and group size that all share, so that they compile once."""
    batch_groups = compute_batch_groups(program.config.settings, table)
    worker_count, device_count, counts = (
        devices.get_worker_count(),
        jax.device_count(),
        np.bincount(batch_groups),
    )
    shape = program.fixed_shape
    counts = np.full(shape.width // shape.group_size, shape.group_size) if shape else counts
    workload = replace(program.workload, member_count=int(counts.max()), group_count=len(counts))
    budget = devices.get_free_device_memory() // (2 * worker_count)
    if workload.platform == "cpu":
        budget = min(budget, MAX_CPU_CHUNK_BYTES, MAX_CPU_TOTAL_BYTES // worker_count)
    max_size = max(
        min(budget // program.estimate_member_bytes(), get_max_chunk_size(workload) or len(table)), 1
    )
    if shape:
        group_size = min(shape.group_size, max_size)
        groups = arrange_groups(batch_groups, group_size)
        group_count = min(len(counts), device_count * (max_size // group_size))
    else:
        max_group_size = min(max_size, divide_up(len(table), worker_count * device_count))
        group_size = choose_group_size(batch_groups, max_group_size, estimate_group_overhead(workload))
        groups = arrange_groups(batch_groups, group_size)
        round_count = divide_up(len(groups), worker_count * device_count * (max_size // group_size))
        group_count = divide_up(len(groups), worker_count * round_count)
    slots = (groups[start : start + group_count].reshape(-1) for start in range(0, len(groups), group_count))
    # A repeat follows the member that it repeats.
    return [each[np.diff(each, prepend=-1) != 0] for each in slots], group_count * group_size, group_size


def check_memory(data: SweepData, grid: Grid, keeps_state: bool) -> None:
    """Reject a sweep whose largest member cannot be trained, or whose results cannot be held."""
    programs = [create_program(data, config, 0) for config in grid.configs]
    largest = max(programs, key=Program.estimate_member_bytes)
    if (needed := largest.estimate_member_bytes()) > (free := devices.get_free_device_memory()):
        raise InputError(
            f"Training one {'-'.join(map(str, largest.workload.sizes))} network takes about "
            f"{_format_gigabytes(needed)}, and the device has {_format_gigabytes(free)} free. "
            "Use a smaller network, a smaller batch or fewer validation rows."
        )
    counts = np.bincount(grid.table.variant_indices).tolist()
    sizes = [_estimate_result_bytes(data, program, keeps_state) for program in programs]
    if (needed := sum(map(int.__mul__, counts, sizes))) > (free := devices.get_free_host_memory()):
        raise InputError(
            f"The weights and histories of {len(grid):,} networks take {_format_gigabytes(needed)}, and "
            f"{_format_gigabytes(free)} of memory is free. Use fewer or smaller networks, or fewer epochs."
        )


def _estimate_result_bytes(data: SweepData, program: Program, keeps_state: bool) -> int:
    settings, workload = program.config.settings, program.workload
    count = (_count_state_copies(settings) if keeps_state else 1) * count_parameters(workload.sizes)
    count += len(Metrics._fields) * program.epoch_count
    if settings.probes:
        template = data.create_template(program.config, program.group)
        state = jax.eval_shape(initialize_state, data.key_data, template, settings)
        probe_size = sum(each.size for each in jax.eval_shape(evaluate_probes, state, True).values())
        count += probe_size * (program.epoch_count // (settings.probe_every or 1))
    return count * workload.dtype.itemsize


def _count_state_copies(settings: Settings) -> int:
    """Count the arrays of the network's size in a state: an optimizer is assumed to keep two."""
    return 1 + 2 * (settings.optimizer is not None) + (settings.patience is not None)


def _format_gigabytes(byte_count: int) -> str:
    return f"{byte_count / 1e9:,.1f} GB"
