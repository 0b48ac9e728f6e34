"""The trained arrays of one chunk, and the columns that summarize them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import jax
import numpy as np

from jaxnn.core.activations import Activation
from jaxnn.core.network import Network
from jaxnn.core.parameters import count_trained_parameters, unflatten_parameters
from jaxnn.sweeps.results.diagnostics import Diagnostic, diagnose_stack, label_classes
from jaxnn.training.history import History, Metrics, attach_probes

type Arrays = dict[str, np.ndarray]
"""Named arrays whose first axis runs over a chunk's members. docs/sweeps.md lists the names."""

PARAMETER_KEY = "{name}.{layer}"
PROBE_PREFIX, STATE_PREFIX = "probes.", "state"
STATUSES = ("ok", "pruned", "diverged")


def count_trained_epochs(arrays: Arrays) -> int:
    """Return the number of epochs that a chunk's arrays cover."""
    return arrays["cost"].shape[1]


def is_finished(arrays: Arrays) -> bool:
    """Return whether a chunk has reached its last epoch: a checkpoint has no inputs for the diagnostics."""
    return "examples" in arrays or "r2" in arrays


def drop_state(arrays: Arrays) -> Arrays:
    """Return the arrays without those that only further training needs."""
    return {name: array for name, array in arrays.items() if not name.startswith(STATE_PREFIX)}


def get_end_epochs(arrays: Arrays) -> np.ndarray:
    """Return the epoch at which each member diverged or stopped early; 0 if it can go on."""
    return np.maximum(arrays["diverged_at"], arrays["stopped_at"])


def pad_epochs(values: np.ndarray, length: int) -> np.ndarray:
    """Extend axis 1 of `values` to `length`, with NaN, or with 0 in an array of integers."""
    if values.shape[1] == length:
        return values
    fill = np.nan if values.dtype.kind in "fc" else 0
    padded = np.full((len(values), length, *values.shape[2:]), fill, values.dtype)
    padded[:, : values.shape[1]] = values
    return padded


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a chunk's training has produced.

    Attributes:
        arrays: The networks, histories, probes and inputs of the diagnostics.
        activations: The activation of each layer.
        epoch_count: The epochs of a full run. Running members with a shorter history were pruned.
        has_early_stopping: Whether the networks are those of the best epoch.
    """

    arrays: Arrays
    activations: tuple[Activation, ...]
    epoch_count: int
    has_early_stopping: bool

    @cached_property
    def columns(self) -> Arrays:
        """A value for each member: its status as an index into `STATUSES`, its epochs and its metrics."""
        arrays, trained_count = self.arrays, count_trained_epochs(self.arrays)
        end_epochs, has_diverged = get_end_epochs(arrays), arrays["diverged_at"] > 0
        rows = np.arange(len(end_epochs))
        pruned_at = np.where((end_epochs == 0) & (trained_count < self.epoch_count), trained_count, 0)
        epochs = arrays["best_epoch"] if self.has_early_stopping else np.full(len(rows), trained_count)
        metrics = {name: arrays[name][rows, epochs - 1] for name in Metrics._fields}
        metrics["r2"] = arrays.get("r2", np.full(len(rows), np.nan))
        return {
            "status": np.where(has_diverged, 2, pruned_at > 0),
            "epoch": epochs if self.has_early_stopping else np.where(pruned_at, pruned_at, self.epoch_count),
            "last_epoch": np.where(end_epochs, end_epochs, trained_count),
            "diverged_at": arrays["diverged_at"],
            "pruned_at": pruned_at,
            "parameter_count": np.full(len(rows), count_trained_parameters(self.get_network(0))),
        } | {name: np.where(has_diverged, np.nan, values).astype(float) for name, values in metrics.items()}

    @cached_property
    def diagnostics(self) -> tuple[list[tuple[Diagnostic, ...]], np.ndarray]:
        """The distinct lists of diagnostics, and each member's index into them."""
        return diagnose_stack(self.arrays, self.columns["accuracy"])

    def get_network(self, row: int) -> Network:
        """Return one member's network."""
        return jax.tree.map(
            itemgetter(row), unflatten_parameters(self.arrays, PARAMETER_KEY, self.activations)
        )

    def get_history(self, row: int) -> History:
        """Return one member's history, with the length of a full run."""
        metrics = (pad_epochs(self.arrays[name][row, None], self.epoch_count)[0] for name in Metrics._fields)
        end_epochs = (self.arrays[name][row] for name in History._fields[len(Metrics._fields) :])
        return attach_probes((*metrics, *end_epochs), {name: each[row] for name, each in self.probes.items()})

    @cached_property
    def probes(self) -> Arrays:
        """Each probe's values, of shape (members, evaluations, ...)."""
        names = (name for name in self.arrays if name.startswith(PROBE_PREFIX))
        return {name.removeprefix(PROBE_PREFIX): self.arrays[name] for name in sorted(names)}


@dataclass(frozen=True, eq=False)
class MemberOutcomes:
    """Locates each member of a result in the outcomes of the chunks.

    Attributes:
        chunks: The outcomes.
        chunk_indices: Each member's index into `chunks`.
        chunk_rows: Its row in that chunk's arrays.
        labels: The label of each class, for the diagnostics; empty to show class indices.
    """

    chunks: Sequence[Outcome]
    chunk_indices: np.ndarray
    chunk_rows: np.ndarray
    labels: tuple[Any, ...] = ()

    def take(self, rows: np.ndarray) -> Self:
        """Return the outcomes of these members."""
        return replace(self, chunk_indices=self.chunk_indices[rows], chunk_rows=self.chunk_rows[rows])

    def locate(self, row: int) -> tuple[Outcome, int]:
        """Return a member's chunk, and its row there."""
        return self.chunks[self.chunk_indices[row]], self.chunk_rows[row]

    def get_column(self, name: str) -> np.ndarray:
        """Return one of `Outcome.columns` for every member."""
        return self.gather([chunk.columns[name] for chunk in self.chunks])

    def gather(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Arrange one column for each chunk in the order of the members."""
        offsets = np.cumsum([0, *map(len, columns)])
        return np.concatenate(columns)[offsets[self.chunk_indices] + self.chunk_rows]

    def get_diagnostics(self, row: int) -> tuple[Diagnostic, ...]:
        """Return one member's diagnostics."""
        outcome, index = self.locate(row)
        distinct, codes = outcome.diagnostics
        return label_classes(distinct[codes[index]], self.labels)
