"""Recipes: functions from a problem and one member's overrides to that member's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from numbers import Integral
from typing import Any

from jaxnn.core.embedding import Embedding
from jaxnn.errors import InputError
from jaxnn.recipes.committee import MIN_ROW_COUNT, configure_members, embed_table
from jaxnn.recipes.config import RecipeConfig, drop_unset
from jaxnn.recipes.images import configure_images
from jaxnn.recipes.problem import Problem
from jaxnn.recipes.tabular import configure_table, estimate_noise
from jaxnn.sweeps.grid.axes import parse_axis, parse_members
from jaxnn.training.augmentation import Distortion
from jaxnn.training.settings import MAX_EPOCHS, SCHEDULES

RECIPE_NAMES = ("modern", "classic", "perceptron")
RECIPE_INPUTS = (
    "optimizer",
    "schedule",
    "epochs",
    "steps",
    "train_size",
    "activation",
    "cost",
    "metric",
    "distort",
)
"""The settings whose values a recipe reads. It also tests for `momentum` and a callable `learning_rate`."""

PERCEPTRON_EPOCHS = 10
_CLASSIC = RecipeConfig(hidden=(30,), learning_rate=3.0, batch_size=10, epochs=30)
_CLASSIC_ASSUMPTIONS = {"optimizer": "sgd", "momentum": None, "activation": "sigmoid", "cost": "quadratic"}
# At one learning rate these optimizers' steps differ in length from Adam's, so the rate is scaled.
_LEARNING_RATE_FACTORS = {"adagrad": 20, "lion": 0.1}


@dataclass(frozen=True, eq=False)
class Recipe:
    """A named recipe bound to a problem, whose statistics it computes at most once.

    With a `fold_count` above 1, it configures the networks of a committee that has that many folds.
    """

    name: str
    problem: Problem
    fold_count: int = 1

    def can_embed(self, overrides: Mapping[str, Any]) -> bool:
        """Return whether a committee would be the default one for tables, which another optimizer does not suit."""
        is_table = not self.problem.encoding.input_schema.picture_shape
        return self.name == "modern" and is_table and "optimizer" not in overrides

    def has_embedding(self, overrides: Mapping[str, Any]) -> bool:
        """Return whether the networks are those of such a committee, with enough rows for an embedding."""
        has_enough_rows = self.problem.counts["training"] >= MIN_ROW_COUNT
        return self.can_embed(overrides) and self.fold_count > 1 and has_enough_rows

    def configure(self, overrides: Mapping[str, Any]) -> RecipeConfig:
        """Choose the settings that suit one member's `overrides`, none of which is an axis."""
        overrides = drop_unset(overrides)
        if self.name == "perceptron":
            return self._configure_perceptron(overrides)
        self._check_overrides(overrides)
        config = (
            self._configure_classic(overrides)
            if self.name == "classic"
            else self._configure_modern(overrides)
        )
        if "network" in overrides:
            config = replace(config, hidden=None, activation=None, output=None)
        return replace(config, epochs=None) if "steps" in overrides else config

    def resolve(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return one member's settings as keyword arguments: the recipe's, updated with `overrides`."""
        return self.configure(overrides).to_settings() | self.bind_distortion(drop_unset(overrides))

    def bind_distortion(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """Replace `distort=True` with the distortion for the problem's picture shape."""
        if overrides.get("distort") is not True:
            return overrides
        shape = self.problem.encoding.input_schema.picture_shape
        if shape is None or shape[2:] not in ((), (1,)):
            raise InputError("distort=True needs greyscale pictures. Omit it for this data.")
        return overrides | {"distort": Distortion(shape=shape[:2])}

    @cached_property
    def _noise_fraction(self) -> float:
        return estimate_noise(*self.problem.training)

    @cached_property
    def _embedding(self) -> Embedding:
        problem, times = self.problem, self.problem.source.times
        return embed_table(problem.training[0], None if times is None else times[problem.training_rows])

    def _configure_classic(self, overrides: Mapping[str, Any]) -> RecipeConfig:
        is_regression = self.problem.task == "regression"
        config = replace(_CLASSIC, output="linear", learning_rate=0.03) if is_regression else _CLASSIC
        if any(overrides.get(name, value) != value for name, value in _CLASSIC_ASSUMPTIONS.items()):
            # The textbook's rate would diverge, and `fit` has a default that suits these settings.
            return replace(config, learning_rate=None)
        return config

    def _configure_modern(self, overrides: Mapping[str, Any]) -> RecipeConfig:
        problem, schema = self.problem, self.problem.encoding.input_schema
        is_classifier, row_count = problem.task == "classification", problem.counts["training"]
        if (
            isinstance(train_size := overrides.get("train_size"), Integral)
            and 0 < int(train_size) < row_count
        ):
            row_count = int(train_size)
        if self.has_embedding(overrides):
            config = configure_members(row_count, self.fold_count, self._embedding, is_classifier)
        elif schema.picture_shape:
            config = configure_images(row_count, schema.is_normalized, bool(overrides.get("distort")))
        else:
            class_count = problem.targets.width if is_classifier else None
            config = configure_table(row_count, class_count, self._noise_fraction)
        config = replace(
            config,
            activation=config.activation or "relu",
            output="softmax" if is_classifier else "linear",
            cost="cross_entropy" if is_classifier else "quadratic",
            optimizer=config.optimizer or "adam",
            schedule=None if callable(overrides.get("learning_rate")) else "one_cycle",
            class_weight="balanced" if overrides.get("metric") == "balanced_accuracy" else None,
        )
        if "metric" in overrides and problem.validation is not None:
            # This patience never stops the schedule, and selects the epoch with the best metric.
            # Without a named schedule the run can be continued, so it must not depend on the run's length.
            length = overrides.get("steps", overrides.get("epochs", config.epochs))
            is_continuable = overrides.get("schedule", config.schedule) not in tuple(SCHEDULES)
            config = replace(config, patience=MAX_EPOCHS if is_continuable else length)
        return _adapt_to_optimizer(config, overrides)

    def _configure_perceptron(self, overrides: Mapping[str, Any]) -> RecipeConfig:
        if self.problem.task != "classification":
            raise InputError("recipe='perceptron' only classifies. Use recipe='modern' for regression.")
        if self.problem.training_weights is not None:
            raise InputError("recipe='perceptron' takes no sample weights. Omit them, or use another recipe.")
        if unknown := [name for name in overrides if name not in ("epochs", "pocket")]:
            raise InputError(f"recipe='perceptron' has no {unknown[0]} setting; it takes epochs and pocket.")
        return RecipeConfig(epochs=PERCEPTRON_EPOCHS, pocket=True)

    def _check_overrides(self, overrides: Mapping[str, Any]) -> None:
        task, metric = self.problem.task, overrides.get("metric")
        if "pocket" in overrides:
            raise InputError(f"pocket is a setting of recipe='perceptron', not of recipe={self.name!r}.")
        if isinstance(metric, str) and metric != "cost" and (metric == "r2") != (task == "regression"):
            raise InputError(f"metric={metric!r} does not suit {task}. Choose another metric or task.")
        if task == "regression" and "class_weight" in overrides:
            raise InputError("class_weight does not apply to regression. Omit it.")


def build_recipe(recipe: str | Recipe, problem: Problem) -> Recipe:
    """Bind a recipe's name to `problem`. A `Recipe` that is already bound to it is returned unchanged."""
    if isinstance(recipe, Recipe):
        return recipe if recipe.problem is problem else Recipe(recipe.name, problem)
    if recipe not in RECIPE_NAMES:
        raise InputError(f"There is no recipe {recipe!r}. Choose from {', '.join(RECIPE_NAMES)}.")
    return Recipe(recipe, problem)


def recipe_settings(
    recipe: str | Recipe, problem: Problem, given: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Express a recipe as keyword arguments for `sweep`.

    Args:
        recipe: "modern", "classic" or "perceptron".
        problem: The result of `prepare`.
        given: Settings that override the recipe's, unless they are None. A list is an axis.

    Returns:
        The settings. Those that the recipe varies along an axis are listed under `members`.

    Raises:
        InputError: The recipe is unknown, or a setting does not suit it or the problem.
    """
    recipe, overrides = build_recipe(recipe, problem), drop_unset(given or {})
    if recipe.name == "perceptron":
        return recipe.resolve(overrides)
    listed_members = overrides.pop("members", None)
    axes = {name: parse_axis(name, overrides[name]) for name in RECIPE_INPUTS if name in overrides}
    axes = {name: values for name, values in axes.items() if values[0] is not overrides[name]}
    members = [
        recipe.bind_distortion(dict(zip(axes, values, strict=True)) | dict(member))
        for member in parse_members(listed_members)
        for values in product(*axes.values())
    ]
    configs = [recipe.configure(overrides | member).to_settings() for member in members]
    shared = {name: value for name, value in configs[0].items() if all(c.get(name) == value for c in configs)}
    varying = [{name: c[name] for name in c if name not in shared and name not in overrides} for c in configs]
    if listed_members is None and not any(varying) and "distort" not in axes:
        return shared | recipe.bind_distortion(overrides)
    others = recipe.bind_distortion({name: value for name, value in overrides.items() if name not in axes})
    return shared | others | {"members": [own | member for own, member in zip(varying, members, strict=True)]}


def _adapt_to_optimizer(config: RecipeConfig, overrides: Mapping[str, Any]) -> RecipeConfig:
    """Convert settings that were tuned for Adam to the optimizer in `overrides`."""
    assert config.learning_rate is not None and config.weight_decay is not None
    optimizer = overrides.get("optimizer", "adam")
    if not callable(optimizer) and hasattr(optimizer, "update"):
        # A built Optax optimizer already holds its learning rate, schedule and decay.
        return replace(config, learning_rate=None, schedule=None, weight_decay=None, options=None)
    name = getattr(optimizer, "__name__", str(optimizer)).lower()
    if name == "adam":
        return config
    if name == "sgd":
        # Adam's rate is far too low for SGD, and its weight decay is scaled to that rate.
        rate = 0.02 if "momentum" in overrides or config.output == "linear" else 0.1
        return replace(config, learning_rate=rate, weight_decay=None, options=None)
    factor = _LEARNING_RATE_FACTORS.get(name, 1)
    rate, decay = config.learning_rate * factor, config.weight_decay / factor
    return replace(config, learning_rate=rate, weight_decay=decay, options=None)
