"""Multilayer networks as a classifier and a regressor."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import check_array

from jaxnn._utils.arrays import round_up_to_bucket
from jaxnn.core.network import Network
from jaxnn.data.dataset import Dataset
from jaxnn.errors import InputError
from jaxnn.estimators.base import Estimator
from jaxnn.estimators.padding import get_padded_shape, pad_array, resize_input_layer
from jaxnn.estimators.seeding import create_key, sample_network
from jaxnn.fitting.fit import epoch, fit
from jaxnn.recipes.committee_choice import is_bagged
from jaxnn.recipes.config import drop_unset
from jaxnn.recipes.problem import Problem, encode_class_weight
from jaxnn.recipes.selection import build_recipe
from jaxnn.recipes.tabular import get_max_batch_size
from jaxnn.sweeps.grid.config import ARCHITECTURE
from jaxnn.training.data import apply_class_weights
from jaxnn.training.state import State, start
from jaxnn.workflows.train import build_divergence_error, train

# The modern recipe's learning rate is the peak of a cycle, and its weight decay assumes a known row count.
_STREAMING_SETTINGS = {"learning_rate": 3e-3, "weight_decay": 0.1}


class _TrainingPlan(NamedTuple):
    key: Array
    network: Network
    fit_settings: dict[str, Any]
    recorded_settings: dict[str, Any]


@dataclass(eq=False, repr=False)
class _NetworkEstimator(Estimator):
    hidden: Any = None
    _: KW_ONLY
    recipe: str = "modern"
    bags: int | None = None
    time_budget: float | None = None
    activation: Any = None
    optimizer: Any = None
    learning_rate: Any = None
    batch_size: int | None = None
    epochs: int | None = None
    weight_decay: float | None = None
    dropout: float | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new committee, or a new network, on every row.

        Args:
            X: An array, a sparse matrix or a DataFrame.
            y: The label or the quantities of each row.
            sample_weight: A weight for each row, or one for all. Rows of weight 0 are dropped.

        Returns:
            The estimator.

        Raises:
            ValueError: The data or a parameter is invalid.
            TrainingError: Training diverged.
        """
        self._clear_fitted_attributes()
        data = self._build_dataset(X, y)
        if is_classifier(self):
            self._set_classes(data.targets)
        problem, sample_weight = self._encode_weighted_rows(data, sample_weight)
        options = self._get_overrides() | drop_unset({"bags": self.bags, "time_budget": self.time_budget})
        if is_bagged(self.recipe, options) or self.time_budget is not None:
            return self._fit_committee(problem, sample_weight, options)
        key, net, settings, recorded_settings = self._plan_training(problem, is_partial=False)
        rows = self._pad_rows(problem, sample_weight, net, settings["batch_size"])
        net, history = fit(key, net, rows, **settings)
        if history.diverged_at:
            raise build_divergence_error(history.diverged_at)
        self.history_: Any = jax.device_get(history)
        return self._set_model(problem, [net], recorded_settings, is_partial=False)

    def _fit_committee(self, problem: Problem, weights: np.ndarray, options: dict[str, Any]) -> Self:
        seed, is_weighted = self._draw_seed(), np.ptp(weights) > 0
        source = replace(problem.source, weights=weights if is_weighted else None)
        problem = replace(problem, source=source, seed=seed, training_weights=source.weights)
        class_weight = getattr(self, "class_weight", None)
        run = train(problem, recipe=self.recipe, seed=seed, class_weight=class_weight, **options)
        self.model_, self.history_ = (
            replace(run.model, network=jax.device_get(run.model.network)),
            run.history,
        )
        return self

    def _train_one_epoch(self, data: Dataset, sample_weight: Any) -> Self:
        problem, sample_weight = self._encode_weighted_rows(data, sample_weight)
        if hasattr(self, "states_"):
            states, recorded_settings = self.states_, self.model_.settings
        else:
            key, net, settings, recorded_settings = self._plan_training(problem, is_partial=True)
            others = self.model_.networks[1:] if hasattr(self, "model_") else ()
            networks = net, *(resize_input_layer(each, net.input_size) for each in others)
            states = [start(key, each, **settings) for each in networks]
        rows = self._pad_rows(problem, sample_weight, states[0].network, states[0].settings.batch_size)
        states = [epoch(state, rows)[0] for state in states]
        if diverged_at := max(int(state.diverged_at) for state in states):
            raise build_divergence_error(diverged_at)
        self.states_: list[State] = states
        return self._set_model(
            problem, [state.network for state in states], recorded_settings, is_partial=True
        )

    def _get_overrides(self) -> dict[str, Any]:
        """Return the parameters that are settings of a network, and are not None."""
        excluded = dict.fromkeys(("recipe", "bags", "time_budget", "random_state", "class_weight"))
        return drop_unset(self.get_params(deep=False) | excluded)

    def _encode_weighted_rows(self, data: Dataset, sample_weight: Any) -> tuple[Problem, np.ndarray]:
        """Encode the rows of nonzero weight, since the others must not affect the encoding either."""
        if sample_weight is None or isinstance(sample_weight, Real) or getattr(sample_weight, "ndim", 1) == 0:
            sample_weight = np.full(len(data), 1 if sample_weight is None else sample_weight)
        weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        if weights.shape != (len(data),) or weights.min() < 0 or not weights.any():
            raise InputError(
                f"sample_weight needs a weight for each of the {len(data)} rows: none negative, and not all zero."
            )
        if not weights.all():
            data, weights = data.take(np.flatnonzero(weights)), weights[weights > 0]
        return self._encode_dataset(data), weights

    def _plan_training(self, problem: Problem, is_partial: bool) -> _TrainingPlan:
        if self.recipe == "perceptron":
            raise InputError("recipe='perceptron' trains no network. Use PerceptronClassifier.")
        overrides = self._get_overrides()
        if is_partial:
            is_default = self.recipe == "modern" and self.optimizer is None
            overrides = (_STREAMING_SETTINGS if is_default else {}) | overrides | {"schedule": "constant"}
        (x, _), seed = problem.training, self._draw_seed()
        settings = ARCHITECTURE | build_recipe(self.recipe, problem).resolve(overrides)
        if self.recipe == "modern" and self.batch_size is None:
            # Padding equalizes the batches here, so that all folds get one batch size.
            settings["batch_size"] = get_max_batch_size(len(x))
        elif isinstance(self.batch_size, Integral) and not is_partial:
            settings["batch_size"] = min(self.batch_size, round_up_to_bucket(len(x), 64))
        recorded_settings = {"recipe": self.recipe, **settings, "seed": seed}
        architecture: dict[str, Any] = {name: settings.pop(name) for name in ARCHITECTURE}
        hidden = np.atleast_1d(architecture.pop("hidden")).tolist()
        if hasattr(self, "model_"):
            net = self.model_.networks[0]
        else:
            net = sample_network(seed, (x.shape[1], *hidden, problem.targets.width), architecture)
        recorded_settings["hidden"] = net.sizes[1:-1]
        net = resize_input_layer(net, get_padded_shape(x)[1])
        return _TrainingPlan(create_key(seed), net, settings, recorded_settings)

    def _pad_rows(
        self, problem: Problem, weights: np.ndarray, net: Network, batch_size: Any
    ) -> tuple[Any, ...]:
        """Return inputs, targets and weights, with class weights applied, padded with rows of weight 0."""
        x, y = problem.training
        is_valid = isinstance(batch_size, Integral) and int(batch_size) > 0  # `fit` reports an invalid one
        row_count = get_padded_shape(x, int(batch_size) if is_valid else 1)[0]
        y, weights = np.resize(y, (row_count, *y.shape[1:])), np.pad(weights, (0, row_count - len(x)))
        class_weight = encode_class_weight(problem, getattr(self, "class_weight", None))
        weights = apply_class_weights(weights, y, net.output_size, class_weight)
        return pad_array(x, row_count, net.input_size), y, weights


@dataclass(eq=False, repr=False)
class NetworkClassifier(ClassifierMixin, _NetworkEstimator):
    """Multilayer networks that predict labels. A parameter left at None is the recipe's.

    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    >>> NetworkClassifier().fit(x, y).predict([[1, 0], [1, 1]]).tolist()
    ['other', 'same']

    Attributes:
        hidden: The sizes of the hidden layers.
        recipe: "modern" or "classic".
        bags: The number of folds of the committee that `fit` trains, or 1 for a single plain network.
        time_budget: Seconds for `fit` to spend on improving the committee.
        activation: The hidden layers' activation.
        optimizer: An optimizer's name, an Optax factory, or a built Optax optimizer.
        learning_rate: A number or a schedule.
        batch_size: The rows in each step.
        epochs: The passes over the rows in `fit`.
        weight_decay: The decoupled weight decay.
        dropout: The fraction of hidden units dropped in each step.
        random_state: The seed of the initial weights, of dropout and of the folds.
        class_weight: "balanced", or a mapping from labels to weights.
    """

    _: KW_ONLY
    class_weight: Any = None

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. The first call fixes the encoding and the settings.

        Args:
            X: As for `fit`.
            y: As for `fit`.
            classes: All labels of the stream, which the first call requires.
            sample_weight: As for `fit`.

        Returns:
            The estimator.

        Raises:
            ValueError: The data is invalid, `classes` is missing or changed, or `class_weight` is "balanced".
            TrainingError: Training diverged.
        """
        if isinstance(self.class_weight, str):
            raise InputError(
                "partial_fit cannot know the class frequencies. Pass a dict of weights as class_weight."
            )
        self._set_classes(classes)
        return self._train_one_epoch(self._build_dataset(X, y), sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities.

        Args:
            X: Rows with the columns of training.

        Returns:
            A row for each example, and a column for each of `classes_`.
        """
        outputs = self._compute_outputs(X)
        return np.asarray(self.model_.decode(outputs).probabilities)

    def predict(self, X: Any) -> np.ndarray:
        """Predict labels.

        Args:
            X: Rows with the columns of training.

        Returns:
            The most probable label of each row.
        """
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


class NetworkRegressor(RegressorMixin, _NetworkEstimator):
    """Multilayer networks that predict one quantity or several. A parameter left at None is the recipe's.

    Attributes:
        hidden: The sizes of the hidden layers.
        recipe: "modern" or "classic".
        bags: The number of folds of the committee that `fit` trains, or 1 for a single plain network.
        time_budget: Seconds for `fit` to spend on improving the committee.
        activation: The hidden layers' activation.
        optimizer: An optimizer's name, an Optax factory, or a built Optax optimizer.
        learning_rate: A number or a schedule.
        batch_size: The rows in each step.
        epochs: The passes over the rows in `fit`.
        weight_decay: The decoupled weight decay.
        dropout: The fraction of hidden units dropped in each step.
        random_state: The seed of the initial weights, of dropout and of the folds.
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. The first call fixes the scales of inputs and targets.

        Args:
            X: As for `fit`.
            y: As for `fit`.
            sample_weight: As for `fit`.

        Returns:
            The estimator.

        Raises:
            ValueError: The data or a parameter is invalid.
            TrainingError: Training diverged.
        """
        return self._train_one_epoch(self._build_dataset(X, y), sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Predict quantities.

        Args:
            X: Rows with the columns of training.

        Returns:
            The quantities of each row, in the units of `y`.
        """
        outputs = self._compute_outputs(X)
        return self.model_.decode(outputs).values
