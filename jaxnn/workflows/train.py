"""`train`: from raw data to one model, by a recipe."""

import inspect
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxnn import perceptron
from jaxnn._utils.devices import run_and_broadcast
from jaxnn._utils.files import PathLike, check_writable
from jaxnn.core.network import Network
from jaxnn.errors import InputError, TrainingError
from jaxnn.models.calibration import calibrate_model
from jaxnn.models.evaluation import Evaluation, evaluate
from jaxnn.models.model import Model
from jaxnn.models.serialization import check_activations_serializable, save
from jaxnn.recipes.committee_choice import is_bagged
from jaxnn.recipes.config import drop_unset
from jaxnn.recipes.planning import Plan, plan_training
from jaxnn.recipes.preparation import prepare
from jaxnn.recipes.problem import Problem
from jaxnn.recipes.selection import Recipe
from jaxnn.sweeps.execution.progress import Progress
from jaxnn.sweeps.grid.axes import parse_axis
from jaxnn.sweeps.storage.store import SweepStore, open_store
from jaxnn.training.history import History
from jaxnn.workflows.assessment import (
    build_model,
    diagnose_evaluation,
    evaluate_out_of_fold,
    score_held_out,
    select_held_out,
)
from jaxnn.workflows.committee import Trained, train_committee
from jaxnn.workflows.problem_sweep import train_member
from jaxnn.workflows.starting_model import unwrap_starting_models


@dataclass(frozen=True, eq=False)
class Run:
    """The result of `train`.

    Attributes:
        model: The trained model.
        history: The metrics of each epoch, or a perceptron's report. For a committee, the mean over its folds.
        validation: The accuracy, or R² for regression, on the validation rows, or else out of fold; NaN if there
            is neither.
        test: The evaluation on the test rows, or None if there are none.
        warnings: Diagnostics of training, such as a class that is never predicted.
        out_of_fold: For a committee, the evaluation of each training row by the networks that did not train on
            it; with `time`, of the latest fold's rows only.
        out_of_fold_indices: The index of each of those rows in the data that was given.
    """

    model: Model
    history: History | perceptron.Report
    validation: float
    test: Evaluation | None
    warnings: tuple[str, ...] = ()
    out_of_fold: Evaluation | None = None
    out_of_fold_indices: np.ndarray | None = None


def train(
    data: Any = None,
    *,
    recipe: str | Recipe = "modern",
    bags: int | None = None,
    time_budget: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Run:
    """Train one model by a recipe, and score it on the test rows.

    >>> train(recipe="classic", epochs=3).test.figures["accuracy"] > 0.85
    True

    Args:
        data: A `Problem`, or anything that `prepare` takes.
        recipe: "modern", "classic" or "perceptron".
        bags: Train a committee with a network for each of this many folds, or with 1 a single plain network.
            By default, the modern recipe chooses a committee for tables and arrays.
        time_budget: Improve a table's committee with other settings, until this many seconds have passed.
        out: The model file to write. An interrupted run resumes from its checkpoint when repeated.
        overwrite: Whether `out` may replace an existing file.
        progress: A function that is called with a `Progress` as epochs finish.
        **options: Options of `prepare`, and settings of `sweep` that override the recipe, one value each.

    Returns:
        The model, its history and its scores.

    Raises:
        InputError: The data, an option or `out` cannot be used.
        TrainingError: Training diverged.
    """
    start_time, options = time.monotonic(), drop_unset(options | {"bags": bags, "time_budget": time_budget})
    sources = data, options.get("test"), options.get("validation")
    path = None if out is None else run_and_broadcast(lambda: check_writable(out, overwrite, sources))
    if not isinstance(data, Problem):
        options["out_of_fold"] = is_bagged(recipe, options)
    problem, overrides = split_options(data, options)
    plan = plan_training(problem, recipe, select_single_values(overrides))
    return run_plan(plan, start_time, path, overwrite, progress)


def run_plan(
    plan: Plan,
    start_time: float,
    path: Path | None = None,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Train by `plan`, save the model to `path`, and score it. A time budget counts from `start_time`."""
    if path is not None:
        check_activations_serializable((plan.settings[0].get("activation"), plan.settings[0].get("output")))
    checkpoint_path = _get_checkpoint_path(path) if path and plan.recipe.name != "perceptron" else None
    with open_store(checkpoint_path) as store:
        trained = _train_networks(plan, store, progress, start_time)
        if not (diverged_at := getattr(trained.history, "diverged_at", 0)):
            run = _assess_networks(plan, trained)
            if path is not None:
                run_and_broadcast(lambda: save(run.model, path, overwrite=overwrite))
    if store:
        run_and_broadcast(lambda: _remove_checkpoint(store.path))
    if diverged_at:
        raise build_divergence_error(diverged_at)
    test = plan.problem.test
    return replace(run, test=None if test is None else evaluate(run.model, test, all_rows=True))


def split_options(data: Any, options: Mapping[str, Any]) -> tuple[Problem, dict[str, Any]]:
    """Prepare `data` with the `options` that `prepare` takes, and return the remaining options."""
    overrides = drop_unset(options)
    data_options = {
        name: overrides.pop(name) for name in inspect.signature(prepare).parameters if name in overrides
    }
    if isinstance(data, Problem) and data_options:
        raise InputError(f"This problem is already prepared. Pass {next(iter(data_options))} to prepare.")
    problem = data if isinstance(data, Problem) else prepare(data, **data_options)
    if "network" in overrides:
        overrides["network"] = unwrap_starting_models(overrides["network"], problem)
    return problem, overrides


def select_single_values(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Unwrap axes of one value, and raise `InputError` for a setting that asks for several members."""
    if names := overrides.keys() & {"folds", "halving", "committee"}:
        raise InputError(f"{min(names)} is an option of search, which compares several models, not of train.")
    axes = {
        name: [value] if name == "class_weight" else parse_axis(name, value)
        for name, value in overrides.items()
    }
    for name, values in axes.items():
        if name in ("seeds", "members") or len(values) > 1:
            hint = " For several layers, write hidden=(256, 128) or --hidden 256,128." * (name == "hidden")
            raise InputError(f"train takes one value of {name}, and a sweep several.{hint}")
    return {name: values[0] for name, values in axes.items()}


def build_divergence_error(epoch: Any) -> TrainingError:
    """Return the error for a run that diverged at `epoch`."""
    return TrainingError(f"Training diverged at epoch {epoch}. Lower the learning rate.")


def fit_perceptron(problem: Problem, epochs: int, pocket: bool) -> tuple[Network, perceptron.Report]:
    """Train one unit for two classes, and otherwise one unit for each class against the rest."""
    x, y = problem.training
    # The rule takes rows in order, so on rows sorted by class it would retain only the last class.
    order = np.random.RandomState(problem.seed).permutation(len(y))
    is_binary = problem.targets.width == 2
    labels = y[order] if is_binary else perceptron.one_against_rest(y[order], problem.targets.width)
    units, report = perceptron.fit(x[order], labels, epochs, pocket=pocket)
    return perceptron.as_network(units, "sign" if is_binary else "linear"), report


def _train_networks(
    plan: Plan, store: SweepStore | None, progress: Callable[[Progress], None] | None, start_time: float
) -> Trained:
    if plan.recipe.fold_count > 1:
        return train_committee(plan, store, progress, start_time)
    if plan.recipe.name == "perceptron":
        network, report = fit_perceptron(plan.problem, **plan.settings[0])
        return Trained(network, plan.settings[0], report)
    member = train_member(plan.problem, plan.settings[0], store, progress)
    return Trained(member.network, member.settings, member.history, member.warnings)


def _assess_networks(plan: Plan, trained: Trained) -> Run:
    """Build the model, and calibrate and score it on the rows that its networks did not train on."""
    problem, outputs = plan.problem, trained.out_of_fold
    model = build_model(problem, trained.network, {"recipe": plan.recipe.name, **trained.settings})
    held_out = select_held_out(problem, model, outputs)
    model = calibrate_model(model, *held_out, plan.overrides.get("metric")) if held_out else model
    run = Run(model, trained.history, score_held_out(model, held_out), None, trained.warnings)
    if outputs is None:
        return run
    evaluation, indices = evaluate_out_of_fold(problem, model, outputs)
    warnings = diagnose_evaluation(evaluation, trained.history)
    return replace(run, warnings=warnings, out_of_fold=evaluation, out_of_fold_indices=indices)


def _get_checkpoint_path(model_path: Path) -> Path:
    # A subdirectory, so that removing it cannot delete a user's files in a directory of the same name.
    return model_path.with_name(f"{model_path.name}.checkpoint") / "unfinished-run"


def _remove_checkpoint(directory: Path) -> None:
    shutil.rmtree(directory)
    with suppress(OSError):
        directory.parent.rmdir()
