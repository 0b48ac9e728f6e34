"""What `train` trains: one network, or a committee with a network for each fold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from jaxnn.core.validation import check_integer
from jaxnn.data.splits import assign_folds
from jaxnn.errors import InputError
from jaxnn.models.calibration import THRESHOLD_METRICS
from jaxnn.recipes.committee import MIN_ROW_COUNT, choose_fold_count, list_variants
from jaxnn.recipes.committee_choice import SINGLE_NETWORK_SETTINGS, is_bagged
from jaxnn.recipes.config import omit_class_weight
from jaxnn.recipes.problem import Problem, merge_validation_rows
from jaxnn.recipes.selection import Recipe, build_recipe
from jaxnn.sweeps.grid.expansion import expand_grid
from jaxnn.training.settings import MAX_EPOCHS

MAX_BAGS = 1000

MIN_FOLD_SIZE = 200
"""With fewer rows or groups, a fold's own best epoch is partly luck, which would inflate its out-of-fold score."""


@dataclass(frozen=True, eq=False)
class Plan:
    """A recipe bound to the rows that it trains on, with the user's overrides.

    Attributes:
        recipe: The recipe. Its `fold_count` is 1 for a single network.
        overrides: The settings that the user gave.
        settings: The keyword arguments of `sweep` for each setting that is trained on every fold.
        row_folds: The fold index of each training row; None for a single network.
        time_budget: Seconds to spend in all, or None.
        has_shared_epoch: Whether a setting's networks all keep the epoch that is best over their folds together.
    """

    recipe: Recipe
    overrides: Mapping[str, Any]
    settings: list[dict[str, Any]]
    row_folds: Any = None
    time_budget: float | None = None
    has_shared_epoch: bool = False

    @property
    def problem(self) -> Problem:
        return self.recipe.problem


def plan_training(problem: Problem, recipe: str | Recipe, options: Mapping[str, Any]) -> Plan:
    """Choose the networks to train. `options` are single settings of `sweep`, `bags` and `time_budget`."""
    overrides = {name: value for name, value in options.items() if name not in ("bags", "time_budget")}
    check_integer("bags", options.get("bags", 1), 1)
    recipe, is_table = build_recipe(recipe, problem), not problem.encoding.input_schema.picture_shape
    has_bags = is_bagged(recipe, options) and (is_table or "bags" in options)
    _check_time_budget(time_budget := options.get("time_budget"), has_bags and recipe.can_embed(overrides))
    if has_bags:
        _check_bags(recipe, overrides, options.get("bags", 2))
        problem = merge_validation_rows(problem) if problem.validation_origin == "default" else problem
        rows = problem.source.take(problem.training_rows)
        row_folds = assign_folds(rows, options.get("bags") or choose_fold_count(len(rows)), problem.seed)
        recipe = Recipe(recipe.name, problem, int(row_folds.max()) + 1)
    settings = recipe.resolve(overrides)
    if recipe.fold_count == 1:  # as it also is for rows that are all in one group
        return Plan(recipe, overrides, [settings])
    has_shared_epoch = False
    if "patience" not in overrides:
        settings.pop("patience", None)
        if recipe.name == "modern" and len(rows) >= MIN_ROW_COUNT:
            independent_count = len(rows if rows.groups is None else np.unique(rows.groups))
            has_shared_epoch = independent_count < MIN_FOLD_SIZE * recipe.fold_count
            settings["metric"] = _choose_epoch_metric(problem, overrides)
            settings |= {} if has_shared_epoch else {"patience": MAX_EPOCHS}
    plan = Plan(recipe, overrides, [settings], row_folds, has_shared_epoch=has_shared_epoch)
    if not recipe.has_embedding(overrides):
        return plan
    expand_grid({}, [omit_class_weight(settings)])  # validates them
    variants = list_variants(settings, len(rows), recipe.fold_count, overrides)
    return replace(plan, settings=variants, time_budget=time_budget)


def _choose_epoch_metric(problem: Problem, overrides: Mapping[str, Any]) -> Any:
    """Return the metric that selects each network's epoch. A threshold serves some metrics better than an epoch."""
    metric = overrides.get("metric", "cost")
    has_threshold = (
        len(problem.labels or ()) == 2 and getattr(metric, "__name__", metric) in THRESHOLD_METRICS
    )
    return "cost" if has_threshold else metric


def _check_bags(recipe: Recipe, overrides: Mapping[str, Any], fold_count: int) -> None:
    if recipe.name == "perceptron":
        raise InputError("recipe='perceptron' trains no committee. Omit bags.")
    if names := [name for name in SINGLE_NETWORK_SETTINGS if name in overrides]:
        raise InputError(f"{names[0]} is a setting of a single network. Omit it, or omit bags.")
    check_integer("seed", overrides.get("seed", 0), 0)
    if fold_count > MAX_BAGS:
        raise InputError(f"bags must be at most {MAX_BAGS:,}, not {fold_count:,}.")


def _check_time_budget(seconds: Any, is_default_committee: bool) -> None:
    if seconds is None:
        return
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
        raise InputError(f"time_budget must be a finite number of seconds above 0, not {seconds!r}.")
    if not is_default_committee:
        raise InputError(
            "time_budget improves the modern recipe's committee for tables. It does not apply to pictures, "
            "another recipe or optimizer, or a single network."
        )
