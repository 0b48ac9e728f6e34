"""`search`: a sweep on raw data, by a recipe, with cross-validation and a directory of reports."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn._utils.devices import run_and_broadcast
from jaxnn._utils.files import PathLike
from jaxnn.errors import InputError
from jaxnn.models.calibration import calibrate_model
from jaxnn.models.evaluation import Evaluation, evaluate
from jaxnn.models.model import Model
from jaxnn.models.serialization import check_activations_serializable
from jaxnn.recipes.problem import Problem, merge_validation_rows
from jaxnn.recipes.selection import Recipe, build_recipe
from jaxnn.sweeps.execution.progress import Progress, rescale_progress
from jaxnn.sweeps.grid.config import STACKED_NAMES, format_identity
from jaxnn.sweeps.grid.expansion import Grid, expand_grid
from jaxnn.sweeps.results.sweep_result import SweepResult
from jaxnn.sweeps.storage.store import open_store
from jaxnn.workflows.assessment import build_model, select_held_out
from jaxnn.workflows.folds import describe_fold_leaks, resolve_folds
from jaxnn.workflows.problem_sweep import SweepOptions, sweep_problem
from jaxnn.workflows.reports import write_reports
from jaxnn.workflows.train import split_options


@dataclass(frozen=True, eq=False)
class Search:
    """The result of `search`.

    Attributes:
        result: The sweep's members and their ranking.
        model: The model that was chosen from them.
        test: Its evaluation on the test rows, or None if there are none.
        is_saved: Whether `model` was written to best.safetensors. A smaller grid leaves a better model there.
        notes: What happened to an earlier model in the same directory, whether the committee is smaller
            than requested, and whether `folds` contradicts `group` or `time`.
    """

    result: SweepResult
    model: Model
    test: Evaluation | None
    is_saved: bool = False
    notes: tuple[str, ...] = ()


def search(
    data: Any = None,
    *,
    recipe: str | Recipe = "modern",
    seeds: int | Iterable[int] | None = None,
    folds: Any = None,
    halving: int | None = None,
    committee: int | None = None,
    out: PathLike | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Search:
    """Sweep over settings by a recipe, choose a model, and score it on the test rows.

    Args:
        data: A `Problem`, or anything that `prepare` takes.
        recipe: "modern" or "classic". Each member gets the settings that it would get from `train`.
        seeds: A count, for the seeds from 0, or a list of seeds.
        folds: Rank settings over these folds, then train the best on all rows outside the test set: a count, a
            scikit-learn splitter, or pairs of training and validation indices in the rows of `data`.
        halving: Prune by successive halving: keep the best 1 / `halving` of the settings at each rung.
        committee: Make the model of this many best members, not of the best setting's best member.
        out: A directory for checkpoints, reports and the model. What it holds is not trained again.
        progress: A function that receives each `Progress`.
        **options: Options of `prepare`, and `members` and the settings of `sweep`. A list is an axis.

    Returns:
        The sweep's result, the model and its test scores.

    Raises:
        InputError: If the data, an option or `out` cannot be used.
        TrainingError: If every member diverged, or `out` cannot be written.
    """
    if recipe == "perceptron" or getattr(recipe, "name", None) == "perceptron":
        raise InputError("A perceptron has no settings to sweep. Train one, or choose another recipe.")
    if committee is not None and committee < 1:
        raise InputError(f"A committee needs at least one member, not {committee}.")
    problem, axes = split_options(data, options)
    folds = None if folds is None else resolve_folds(problem, folds, isinstance(data, Problem))
    recipe, members = build_recipe(recipe, problem), axes.pop("members", None)
    weighting = {"class_weight": axes.pop("class_weight")} if "class_weight" in axes else {}
    grid = expand_grid(axes, members, seeds, recipe.resolve)
    class_weight = recipe.resolve({"metric": grid.configs[0].arguments.get("metric")} | weighting).get(
        "class_weight"
    )
    for config in grid.configs if out is not None else ():
        check_activations_serializable(config.architecture.activations)

    model_size = committee or 1
    sweep_fraction = 1 if folds is None else 1 - model_size / (len(folds) * len(grid) + model_size)
    with open_store(out) as store:
        sweep_options, sweep_progress = (
            SweepOptions(class_weight, folds, halving),
            rescale_progress(progress, 0, sweep_fraction),
        )
        result = final = sweep_problem(problem, grid, sweep_options, store, sweep_progress)
        if folds is not None:
            problem = merge_validation_rows(problem)
            refit_grid, directory_name = _plan_refit(grid, result, model_size)
            directory, refit_progress = (
                store and store.path / directory_name,
                rescale_progress(progress, sweep_fraction, 1),
            )
            final = sweep_problem(problem, refit_grid, SweepOptions(class_weight), directory, refit_progress)
        network = final.committee(committee) if committee else final.best.network
        settings = final.best.settings if committee else final.best.members[0].settings
        model = build_model(problem, network, {"recipe": recipe.name, **settings})
        if held_out := select_held_out(problem, model):
            model = calibrate_model(model, *held_out, grid.configs[0].arguments.get("metric"))
        is_saved, notes = (
            run_and_broadcast(lambda: write_reports(store, result, model)) if store else (False, ())
        )
    notes += describe_fold_leaks(problem, folds or [])
    if len(model.networks) < model_size:
        notes += (
            f"committee={committee} was requested, but only {len(model.networks)} of the members could join it.",
        )
    test = None if problem.test is None else evaluate(model, problem.test, all_rows=True)
    return Search(result, model, test, is_saved, notes)


def _plan_refit(grid: Grid, result: SweepResult, seed_count: int) -> tuple[Grid, str]:
    """Return the best setting, to train without validation for as long as in the folds, and its subdirectory."""
    best_epochs = [member.epoch for member in result.best.members if member.status != "diverged"]
    row = int(np.argmax(result.ranks.setting_ranks == 0))  # in the first fold, so also a row of `grid`
    settings, arguments = grid.table.get_settings(row), dict(grid.get_config(row).arguments)
    arguments |= {
        name: settings[name]
        for name in (*STACKED_NAMES, "options")
        if name in arguments and not callable(arguments[name])
    }
    changes: dict[str, Any] = {"patience": None, "validate_every": None}
    if settings["steps"] is None or settings["patience"]:
        changes |= {"epochs": round(float(np.median(best_epochs))), "steps": None}
    seeds = range(first_seed := arguments.pop("seed"), first_seed + seed_count)
    # A larger grid may find another best setting, which needs a directory of its own.
    digest = hashlib.sha256(format_identity(settings | changes).encode()).hexdigest()
    return expand_grid({}, [arguments | changes | {"metric": None}], seeds), f"refit-{digest[:8]}"
