"""Training one chunk: from its checkpoint, its parents or its seeds, to its last epoch."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn._utils.devices import SHARDED, gather_arrays, run_in_background, shard_arrays
from jaxnn._utils.tracing import bind_jax_options
from jaxnn.core.network import Network
from jaxnn.errors import InputError
from jaxnn.fitting.host_loop import EpochLog, compile_epochs, estimate_epoch_work, iterate_epochs
from jaxnn.strategies.selection import should_score_sequentially
from jaxnn.sweeps.execution import stacks
from jaxnn.sweeps.execution.chunks import Program, compute_batch_groups, stack_settings
from jaxnn.sweeps.execution.data import SweepData
from jaxnn.sweeps.execution.layout import (
    Layout,
    arrange_groups,
    choose_group_size,
    compact_layout,
    create_layout,
)
from jaxnn.sweeps.grid.config import get_float_dtype
from jaxnn.sweeps.results.outcomes import (
    PROBE_PREFIX,
    Arrays,
    count_trained_epochs,
    get_end_epochs,
    pad_epochs,
)
from jaxnn.sweeps.storage.manifest import Chunk
from jaxnn.training.data import TrainingData
from jaxnn.training.history import Metrics
from jaxnn.training.sampling import count_batches
from jaxnn.training.settings import MAX_EPOCHS
from jaxnn.training.state import State

# Ended members are dropped after this much of `estimate_epoch_work`: a few tenths of a second or more.
COMPACTION_WORK = {"cpu": 1e10}
ACCELERATOR_COMPACTION_WORK = 1e13
# A cost that is computed again, perhaps on another device, agrees to this relative tolerance.
COST_TOLERANCE = 5e-3


class Segment(NamedTuple):
    """The records of some members in consecutive epochs. `first_epoch` epochs came before them."""

    rows: np.ndarray
    first_epoch: int
    records: Arrays


class ChunkTrainer:
    """A chunk in training. The stack is on the devices; `arrays` are what has been copied to the host."""

    def __init__(
        self, data: SweepData, program: Program, chunk: Chunk, networks: Mapping[str, Network]
    ) -> None:
        self.data, self.program, self.chunk, self.networks = data, program, chunk, networks
        self.settings = stack_settings(program.config.settings, chunk.table)
        self.batch_groups = compute_batch_groups(program.config.settings, chunk.table)
        size = choose_group_size(self.batch_groups, chunk.width) if chunk.version == 1 else chunk.group_size
        slots = arrange_groups(self.batch_groups, size)
        self.layout = self.full_layout = create_layout(slots, chunk.width // size, jax.device_count())
        workload = replace(program.workload, member_count=chunk.width)
        work = COMPACTION_WORK.get(workload.platform, ACCELERATOR_COMPACTION_WORK)
        # The check waits for the device. That idles an accelerator, which only early stopping repays.
        can_stop_early = self.settings.patience is not None and np.min(self.settings.patience) < MAX_EPOCHS
        has_checks = workload.platform == "cpu" or can_stop_early
        self.compaction_interval = (
            max(int(work // estimate_epoch_work(workload)), 1) if has_checks else MAX_EPOCHS + 1
        )
        self.epoch = 0
        self.arrays: Arrays = {}
        self.records: Arrays = {}
        self.pending_logs: list[EpochLog] = []

    def prepare_stack(self, arrays: Arrays | None) -> None:
        """Restore the stack from `arrays`, or initialize it if they hold no usable state."""
        if arrays and stacks.can_restore(self._template, arrays):
            self.epoch, self.arrays = count_trained_epochs(arrays), dict(arrays)
            self._store_segment(Segment(np.arange(len(self.chunk.table)), 0, select_records(arrays)))
            self._restore_stack(self._compact_layout(get_end_epochs(arrays)))
        else:
            self.stack = self._create_stack()
            self.stack_data = self._full_data

    def prepare_stack_and_program(self, arrays: Arrays | None) -> None:
        """Run `prepare_stack`, and compile the epochs for one device; for a new stack, both at once."""
        if arrays:  # the restored layout may be smaller than the full one
            self.prepare_stack(arrays)
            compile_epochs(self.stack, *self.stack_data[:2], self.layout.group_size)
        else:
            arguments = self._template, *self._full_data[:2], self.layout.group_size
            with run_in_background(bind_jax_options(partial(self.prepare_stack, None))):
                compile_epochs(*arguments)

    def iterate_calls(self) -> Iterator[None]:
        """Train to the last epoch, and yield after dispatching each compiled call."""
        while self.epoch < self.chunk.last_epoch:
            check_epoch = (self.epoch // self.compaction_interval + 1) * self.compaction_interval
            for self.stack, log in self._iterate_epochs(min(check_epoch, self.chunk.last_epoch) - self.epoch):  # noqa: B020
                self.pending_logs.append(log)
                self.epoch += log.epoch_count
                yield
            if self.epoch == self.chunk.last_epoch:
                return
            self.fetch_logs()
            end_epochs = get_end_epochs(self.arrays) if self.arrays else np.zeros(len(self.chunk.table), int)
            members, positions = self.layout.list_members()
            end_epochs[members] = np.maximum(*gather_arrays((self.stack.diverged_at, self.stack.stopped_at)))[
                positions
            ]
            if end_epochs.all():
                return
            if (layout := self._compact_layout(end_epochs)).slots.size < self.layout.slots.size:
                self.export_arrays(includes_state=True)
                self._restore_stack(layout)

    def fetch_logs(self) -> list[Segment]:
        """Wait for the dispatched calls, and return their records."""
        members, positions = self.layout.list_members()
        segments = []
        for log in self.pending_logs:
            metrics, probes = log.fetch()
            records = metrics._asdict() | {PROBE_PREFIX + name: values for name, values in probes.items()}
            segments.append(
                Segment(members, log.first_epoch, {n: each[positions] for n, each in records.items()})
            )
            self._store_segment(segments[-1])
        self.pending_logs.clear()
        return segments

    def export_arrays(self, includes_state: bool) -> Arrays:
        """Copy the stack to the host, and return the arrays of all members up to the current epoch."""
        self.fetch_logs()
        members, positions = self.layout.list_members()
        for name, values in stacks.export_stack(self.stack, includes_state).items():
            if len(members) == len(self.chunk.table):
                self.arrays[name] = values[positions]
            else:
                self.arrays[name] = self.arrays[name].copy()
                self.arrays[name][members] = values[positions]
        return self.arrays | {
            name: each[:, : self.count_records(name, self.epoch)] for name, each in self.records.items()
        }

    def finish_chunk(self, includes_state: bool) -> Arrays:
        """Return the chunk's final arrays, with the inputs of its diagnostics."""
        self.epoch, is_compacted = self.chunk.last_epoch, self.layout is not self.full_layout
        arrays = self.export_arrays(includes_state)
        if not self.data.has_diagnostics:
            # A missing score raises no diagnostic, and marks the chunk as finished.
            return arrays | {"r2": np.full(len(self.chunk.table), np.nan, get_float_dtype())}
        return arrays | self._measure_networks(
            self._restore_networks(arrays) if is_compacted else self.stack.result
        )

    def reproduces_validation_cost(self, arrays: Arrays) -> bool:
        """Return whether a finished chunk's networks have the validation cost in its history."""
        epochs = arrays["best_epoch"] if self.settings.patience is not None else count_trained_epochs(arrays)
        recorded = arrays["validation_cost"][np.arange(len(self.chunk.table)), epochs - 1]
        computed = self._measure_networks(self._restore_networks(arrays), self.settings.cost)["cost"]
        is_compared = np.isfinite(recorded) & (arrays["diverged_at"] == 0)
        return np.allclose(computed[is_compared], recorded[is_compared], COST_TOLERANCE, COST_TOLERANCE**2)

    def count_records(self, name: str, epoch_count: int) -> int:
        """Return the number of values of a metric or probe in the first `epoch_count` epochs."""
        return (
            epoch_count // (self.settings.probe_every or 1) if name.startswith(PROBE_PREFIX) else epoch_count
        )

    @cached_property
    def _template(self) -> State:
        """The structure and dtypes of a stack."""
        return self._create_stack(is_abstract=True)

    @cached_property
    def _full_data(self) -> tuple[TrainingData, Any, Any]:
        return self._select_data(self.full_layout)

    def _iterate_epochs(self, epoch_count: int) -> Iterator[tuple[State, EpochLog]]:
        options: dict[str, Any] = {"group_size": self.layout.group_size, "mesh": stacks.get_member_mesh()}
        return iterate_epochs(
            self.stack, *self.stack_data[:2], epoch_count, first_epoch=self.epoch, **options
        )

    def _store_segment(self, segment: Segment) -> None:
        for name, values in segment.records.items():
            if name not in self.records:
                empty = np.empty(
                    (len(self.chunk.table), 0, *values.shape[2:]), np.promote_types(values.dtype, np.float32)
                )
                self.records[name] = pad_epochs(empty, self.count_records(name, self.chunk.last_epoch))
            start = self.count_records(name, segment.first_epoch)
            self.records[name][segment.rows, start : start + values.shape[1]] = values

    def _compact_layout(self, end_epochs: np.ndarray) -> Layout:
        if self.program.fixed_shape:
            return self.full_layout
        interval, device_count = self.compaction_interval, jax.device_count()
        return compact_layout(
            self.full_layout, self.batch_groups, end_epochs, self.epoch, interval, device_count
        )

    def _create_stack(self, is_abstract: bool = False) -> State:
        table, config, rows = self.chunk.table, self.program.config, self.layout.slots.reshape(-1)
        scales = (
            table.get_numbers("init_scale")[rows].astype(get_float_dtype())
            if "init_scale" in config.numbers
            else None
        )
        networks = None
        if config.network:
            # Only the structure matters for an abstract stack, whose values come from a checkpoint.
            given = [
                config.network if is_abstract else self._get_network(each["network"])
                for each in table.variants
            ]
            networks = jax.tree.map(lambda *leaves: np.stack(leaves)[table.variant_indices[rows]], *given)
        arguments = jax.tree.map(lambda leaf: leaf[rows], self.settings), scales, networks
        if jax.device_count() > 1 and not is_abstract:
            arguments = shard_arrays(arguments, SHARDED)
        shared = config.embedding, config.architecture, self.program.workload.sizes
        initialize = partial(stacks.initialize_stack, self.data.key_data, *arguments, *shared)
        return jax.eval_shape(initialize) if is_abstract else initialize()

    def _get_network(self, description: str) -> Network:
        if description not in self.networks:
            raise InputError(
                f"The unfinished chunk {self.chunk.file} also holds a member that starts from {description}. "
                "Pass that network too."
            )
        return self.networks[description]

    def _restore_stack(self, layout: Layout) -> None:
        template, rows = self._template, layout.slots.reshape(-1)
        settings = jax.tree.map(lambda leaf: leaf[rows], self.settings)
        batch_count = count_batches(self.settings, self.program.group.training.row_count)
        arrays = self.arrays | {"cost": self.records["cost"][:, : self.epoch]}
        self.stack = stacks.restore_stack(template, settings, arrays, rows, batch_count)
        self.layout = layout
        self.stack_data = self._full_data if layout is self.full_layout else self._select_data(layout)

    def _restore_networks(self, arrays: Arrays) -> Network:
        rows = self.full_layout.slots.reshape(-1)
        return stacks.restore_networks(arrays, rows, self.program.workload.activations)

    def _select_data(self, layout: Layout) -> tuple[TrainingData, Any, Any]:
        """Return the training, validation and diagnostic data of a layout's groups."""
        group = self.program.group
        if group.training.indices is None:
            return group.replicated
        positions = self.data.locate_folds(self.chunk.table.numbers["fold"][layout.slots[:, 0]])[:, 1]
        indices, validation = group.select_folds(positions, self.program.workload.platform)
        return group.replicated[0]._replace(indices=indices), validation, validation

    def _measure_networks(self, networks: Network, cost: Any = None) -> Arrays:
        layout, data = self.full_layout, self._full_data[2]
        # A loop over a sharded stack would run every member on every device.
        is_sequential = jax.device_count() == 1 and should_score_sequentially(self.program.workload, data)
        measured = stacks.measure_stack(networks, data, layout.group_size, is_sequential, cost)
        return {name: values[layout.list_members()[1]] for name, values in gather_arrays(measured).items()}


def select_records(arrays: Arrays) -> Arrays:
    """Return the arrays that have a value for each epoch or evaluation: the metrics and the probes."""
    return {
        name: each
        for name, each in arrays.items()
        if name in Metrics._fields or name.startswith(PROBE_PREFIX)
    }
