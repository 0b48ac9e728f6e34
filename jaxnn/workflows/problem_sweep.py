"""Sweeps on a prepared problem, whose classes are named by their labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from jaxnn._utils.files import PathLike
from jaxnn.data.splits import FoldRows
from jaxnn.recipes.config import omit_class_weight
from jaxnn.recipes.problem import Problem, encode_class_weight, encode_problem
from jaxnn.sweeps.api import run_sweep
from jaxnn.sweeps.execution.data import Split, prepare_sweep_data
from jaxnn.sweeps.execution.progress import ProgressCallback
from jaxnn.sweeps.grid.expansion import Grid, expand_grid
from jaxnn.sweeps.results.members import Member
from jaxnn.sweeps.results.sweep_result import SweepResult
from jaxnn.sweeps.storage.store import SweepStore
from jaxnn.training.data import parse_training_data


@dataclass(frozen=True)
class SweepOptions:
    """What all members of a sweep share. The fields are those of `search`, with `folds` resolved."""

    class_weight: Any = None
    folds: Sequence[FoldRows] | None = None
    halving: int | None = None


def sweep_problem(
    problem: Problem,
    grid: Grid,
    options: SweepOptions,
    out: PathLike | SweepStore | None = None,
    progress: ProgressCallback | None = None,
) -> SweepResult:
    """Train `grid` on the problem's rows, or on each of its folds with that fold's own encoding."""
    splits: Iterable[Split] = [_create_split(problem)]
    if options.folds is not None:
        splits = (
            _create_split(encode_problem(problem.source, training, validation, None, problem.seed), training)
            for training, validation in options.folds
        )
        grid = grid.repeat_over_folds(len(options.folds))
    key, class_weight = jax.random.key(problem.seed), encode_class_weight(problem, options.class_weight)
    data = prepare_sweep_data(key, splits, grid.configs, problem.targets.width, class_weight, out is not None)
    return run_sweep(data, grid, options.halving, out, progress).with_labels(problem.labels or ())


def train_member(
    problem: Problem, settings: Mapping[str, Any], out: SweepStore | None, progress: ProgressCallback | None
) -> Member:
    """Train one network with these complete settings, as a sweep of one member."""
    options = SweepOptions(settings.get("class_weight"))
    member = omit_class_weight(settings)
    return sweep_problem(problem, expand_grid({}, [member]), options, out, progress).members[0]


def _create_split(problem: Problem, rows: Any = None) -> Split:
    training = parse_training_data((*problem.training, problem.training_weights))
    validation = problem.validation and parse_training_data((*problem.validation, problem.validation_weights))
    return Split(training, validation, rows)
