"""`tune`: a scheduler that trains each batch of an Optuna study's trials as one population."""

import uuid
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array

from jaxnn._utils.files import PathLike
from jaxnn.core.validation import check_integer
from jaxnn.errors import InputError
from jaxnn.strategies.cpu.selection import VECTOR_WIDTH
from jaxnn.sweeps.api import check_grid, prepare_sweep
from jaxnn.sweeps.execution.chunks import StackShape
from jaxnn.sweeps.execution.data import SweepData
from jaxnn.sweeps.execution.folds import is_splitter, run_splitter
from jaxnn.sweeps.execution.layout import divide_up
from jaxnn.sweeps.execution.progress import Progress, ProgressCallback, rescale_progress
from jaxnn.sweeps.grid.axes import parse_axis, parse_seeds, parse_tags
from jaxnn.sweeps.grid.config import MEMBER_SETTING_NAMES
from jaxnn.sweeps.grid.expansion import Grid, expand_grid
from jaxnn.sweeps.grid.table import concatenate_tables, group_rows
from jaxnn.sweeps.population import (
    Population,
    advance_population,
    collect_results,
    init_population,
    select_members,
)
from jaxnn.sweeps.results.outcomes import MemberOutcomes
from jaxnn.sweeps.results.sweep_result import SweepResult
from jaxnn.sweeps.storage.store import SweepStore, open_store
from jaxnn.sweeps.storage.trial_members import TRIAL_TAG, compute_member_digest, load_trial_members
from jaxnn.training.data import ClassWeight, Data, parse_training_data
from jaxnn.training.settings import check_setting_names

if TYPE_CHECKING:
    from jaxnn.sweeps.trials import Study, StudyClient, Trial

MAX_INITIAL_FAILURES = 10
"""If this many trials are invalid before any is valid, the data or a shared setting is the likely cause."""

type Suggest = Callable[[Trial], Mapping[str, Any]]


def tune(
    study: Study,
    suggest: Suggest,
    key: Array,
    data: Data,
    *,
    trial_count: int,
    trials_per_batch: int = 32,
    validation: Data | None = None,
    seeds: int | Iterable[int] | None = None,
    folds: Any = None,
    outputs: int | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    out: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> SweepResult:
    """Run the trials of an Optuna study, training each batch of them together.

    Args:
        study: A study with one direction. It receives each score, or its negative if it minimizes. Its pruner
            is consulted after epochs 1, 2, 4, 8 and so on.
        suggest: A function of an Optuna trial that returns a member's settings, which override `settings`.
        key: A random key, as for `fit`.
        data: (x, y) or (x, y, weights).
        trial_count: The number of finished trials that the study should reach, including earlier ones.
        trials_per_batch: The number of trials that are sampled at once and trained together.
        validation: Rows in the same form as `data`, on which trials are scored.
        seeds: A count or a list of seeds. A trial's score is the mean over them.
        folds: In place of `validation`, as for `sweep`. A trial's score is the mean over them.
        outputs: The number of outputs, as for `sweep`.
        sample_weight: A weight for each training row.
        class_weight: "balanced", or a list or dict of class weights.
        out: A directory for checkpoints and results. With a persistent study, the same call resumes.
        progress: A function that receives each `Progress`.
        **settings: The settings that all trials share, as for `sweep`, with one value each.

    Returns:
        The members of the trained trials, each with its trial's number as the tag "trial". With `out`, those of
        earlier calls are included.

    Raises:
        ImportError: If Optuna is not installed.
        InputError: If the study, the data or a shared setting is invalid, if no trial has valid settings or
            none is left to run, or if `out` holds a sweep on other data.
        TrainingError: If `out` cannot be written.
    """
    if find_spec("optuna") is None:
        raise ImportError('jaxnn.tune needs Optuna. Run `pip install ".[optuna]"` in a clone of jaxnn.')
    from jaxnn.sweeps.trials import StudyClient

    check_integer("trial_count", trial_count, 1)
    check_integer("trials_per_batch", trials_per_batch, 1)
    if not callable(suggest):
        raise InputError(f"suggest must be a function of an Optuna trial, not {type(suggest).__name__}.")
    check_setting_names(settings, (*MEMBER_SETTING_NAMES, "tags"))
    if axes := [name for name, value in settings.items() if len(parse_axis(name, value)) > 1]:
        raise InputError(f"{axes[0]} is a list, but tune has no axes. Choose its value in `suggest`.")
    training = parse_training_data(data)
    # Every batch reads these again, which would find an iterator exhausted.
    seeds = None if seeds is None else parse_seeds(seeds)
    folds = run_splitter(folds, *training[:2]) if is_splitter(folds) else folds
    folds = list(folds) if isinstance(folds, Iterable) else folds

    def prepare_batch(entries: Sequence[Mapping[str, Any]]) -> tuple[SweepData, Grid]:
        grid, is_stored = expand_grid(settings, entries, seeds), out is not None
        prepared = prepare_sweep(
            key, data, grid, validation, folds, outputs, sample_weight, class_weight, is_stored
        )
        check_grid(*prepared, keeps_state=True)
        return prepared

    with open_store(out) as store:
        client = StudyClient(study, str(store.path.resolve()) if store else uuid.uuid4().hex)
        tuner = Tuner(client, suggest, prepare_batch, store, min(trials_per_batch, trial_count))
        return tuner.run_study(trial_count, progress)


@dataclass
class Tuner:
    """The state of one call of `tune`.

    Attributes:
        client: The study.
        suggest: Returns a trial's settings.
        prepare_batch: Validates the settings of some trials, and returns their data and grid.
        store: The directory, if any.
        batch_size: The number of trials in a full batch.
        earlier_members: The trial number and the digest of each member that earlier calls have stored.
        results: The members of each batch so far.
        errors: The error of each trial that had invalid settings.
    """

    client: StudyClient
    suggest: Suggest
    prepare_batch: Callable[[Sequence[Mapping[str, Any]]], tuple[SweepData, Grid]]
    store: SweepStore | None
    batch_size: int
    earlier_members: Sequence[tuple[int, str]] = ()
    results: list[SweepResult] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)

    def run_study(self, trial_count: int, progress: ProgressCallback | None) -> SweepResult:
        """Run batches until `trial_count` trials have finished."""
        if self.store:
            self.client.retry_running_trials()  # the directory is locked, so their process has ended
            self.earlier_members = self.client.list_member_digests()
        try:
            while (
                start := self.client.count_finished_trials()
            ) < trial_count and not self.client.is_exhausted:
                end = min(start + self.batch_size, trial_count)
                self.run_batch(
                    end - start, rescale_progress(progress, start / trial_count, end / trial_count)
                )
                if not self.results and len(self.errors) >= MAX_INITIAL_FAILURES:
                    break
        except BaseException:
            self.client.retry_running_trials()
            raise
        if self.errors and not self.results:
            raise InputError(f"No trial has valid settings. {self.errors[0]}") from self.errors[0]
        earlier = load_trial_members(self.store, self.earlier_members) if self.store else None
        if results := [earlier, *self.results] if earlier else self.results:
            return _concatenate_results(results)
        raise InputError(f"No trial was trained: the study has {start} finished trials. Raise trial_count.")

    def run_batch(self, trial_count: int, progress: ProgressCallback | None) -> None:
        """Ask for `trial_count` trials, and train those that have valid settings."""
        entries = dict(filter(None, (self.ask_settings() for _ in range(trial_count))))
        try:
            prepared = self.prepare_batch(list(entries.values()))
        except InputError:
            entries = {trial: entry for trial, entry in entries.items() if self.validate_trial(trial, entry)}
            if not entries:
                return
            prepared = self.prepare_batch(list(entries.values()))
        population = init_population(*prepared, self.store, is_sampled=True)
        shape = choose_stack_shape(self.batch_size, entries.values())
        programs = [program._replace(fixed_shape=shape) for program in population.programs]
        table = population.grid.table
        numbers = np.array([table.get_tags(row)[TRIAL_TAG] for row in range(len(table))])
        members = dict(zip(sorted(entries, key=lambda trial: trial.number), group_rows(numbers), strict=True))
        for trial, rows in members.items() if self.store else ():
            self.client.record_members(trial, [compute_member_digest(table, row) for row in rows])
        offset = len(self.earlier_members) + sum(len(result.table) for result in self.results)
        progress = progress and partial(_report_with_offset, progress, offset)
        self.results.append(
            run_trials(replace(population, programs=programs), self.client, members, progress)
        )

    def ask_settings(self) -> tuple[Trial, dict[str, Any]] | None:
        """Start a trial, and return it with its tagged settings; None if `suggest` prunes it."""
        from jaxnn.sweeps.trials import TrialPruned

        trial = self.client.ask_trial()
        try:
            entry = self.suggest(trial)
            if not isinstance(entry, Mapping):
                raise InputError(f"suggest must return a dict of settings, not {type(entry).__name__}.")
            check_setting_names(entry, (*MEMBER_SETTING_NAMES, "tags"))
            if "metric" in entry:
                raise InputError(
                    "Trials are compared by one metric. Pass `metric` to tune, not from suggest."
                )
            return trial, {**entry, "tags": parse_tags(entry.get("tags")) | {TRIAL_TAG: trial.number}}
        except TrialPruned:
            self.client.prune_trial(trial)
            return None
        except Exception as error:
            self.client.fail_trial(trial, f"{type(error).__name__}: {error}")
            raise

    def validate_trial(self, trial: Trial, entry: Mapping[str, Any]) -> bool:
        """Return whether a trial's settings are valid, and fail the trial if they are not."""
        try:
            self.prepare_batch([entry])
        except InputError as error:
            self.errors.append(error)
            self.client.fail_trial(trial, str(error))
            warnings.warn(f"A trial failed: {error}", stacklevel=5)
            return False
        return True


def run_trials(
    population: Population,
    client: StudyClient,
    members: Mapping[Trial, np.ndarray],
    progress: ProgressCallback | None,
) -> SweepResult:
    """Train the `members` of each trial, doubling the epochs at each rung, until all trials have been told."""
    running, epoch, last_epoch = dict(members), 0, int(population.epoch_counts.max())
    while running:
        population = select_members(population, np.concatenate(list(running.values())))
        start, epoch = epoch, min(max(2 * epoch, 1), last_epoch)
        previous_epochs = population.trained_epochs
        rung_progress = rescale_progress(progress, start / last_epoch, epoch / last_epoch)
        population = advance_population(population, epoch, rung_progress)
        result, epochs = collect_results(population), population.trained_epochs
        scores, diverged_at, pruned_at = map(
            result.outcomes.get_column, ("score", "diverged_at", "pruned_at")
        )
        means = {trial: float(scores[rows].mean()) for trial, rows in running.items()}
        # Best first: a pruner such as successive halving compares a trial only with those that it has seen.
        for trial in sorted(running, key=lambda trial: -np.nan_to_num(means[trial], nan=-np.inf)):
            rows = running[trial]
            if diverged_at[rows].any():
                client.fail_trial(trial, f"Training diverged in epoch {diverged_at[rows].max()}.")
            elif epochs[rows].max() == previous_epochs[rows].max():
                continue  # `validate_every` took it past this rung
            else:
                client.report_score(trial, means[trial], int(epochs[rows].max()))
                if pruned_at[rows].any():  # it has epochs left
                    if not trial.should_prune():
                        continue
                    client.prune_trial(trial)
                elif np.isnan(means[trial]):
                    client.fail_trial(trial, "The metric is undefined on the validation rows.")
                else:
                    client.complete_trial(trial, means[trial])
            del running[trial]
    return result


def choose_stack_shape(batch_size: int, entries: Iterable[Mapping[str, Any]]) -> StackShape:
    """Return the shape of every stack. It does not depend on the sampled values, so a program compiles once."""
    size = divide_up(batch_size, jax.device_count())
    if jax.default_backend() == "cpu":  # where narrow stacks are as efficient, and pruning frees whole ones
        size = min(size, VECTOR_WIDTH)
    has_own_batches = any("seed" in entry or "label_noise" in entry for entry in entries)
    return StackShape(size * jax.device_count(), 1 if has_own_batches else size)


def _report_with_offset(progress: ProgressCallback, offset: int, update: Progress) -> None:
    progress(update._replace(indices=[offset + index for index in update.indices]))


def _concatenate_results(results: Sequence[SweepResult]) -> SweepResult:
    parts = [result.outcomes for result in results]
    offsets = np.cumsum([0, *(len(part.chunks) for part in parts)])
    outcomes = MemberOutcomes(
        [chunk for part in parts for chunk in part.chunks],
        np.concatenate([part.chunk_indices + offset for part, offset in zip(parts, offsets, strict=False)]),
        np.concatenate([part.chunk_rows for part in parts]),
    )
    return SweepResult(concatenate_tables([result.table for result in results]), outcomes)
