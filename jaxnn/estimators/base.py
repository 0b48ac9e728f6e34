"""What the estimators share: validating and encoding inputs, and predicting from the fitted model."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from jaxnn.core.network import Committee, Network
from jaxnn.data.dataset import Dataset
from jaxnn.data.encoding.encoders import fit_encoding
from jaxnn.data.encoding.features import DroppedColumn
from jaxnn.data.encoding.table_encoder import MAX_INPUT_SIZE, TableEncoder
from jaxnn.data.encoding.targets import fit_targets
from jaxnn.data.tabular.dataframes import as_table
from jaxnn.data.tasks import Task
from jaxnn.errors import InputError
from jaxnn.estimators.padding import get_padded_shape, pad_array, resize_input_layer
from jaxnn.models.model import Model
from jaxnn.recipes.problem import Problem
from jaxnn.sweeps.grid.identity import describe_setting
from jaxnn.workflows.assessment import build_model


class Estimator(BaseEstimator):
    """Converts scikit-learn's inputs to a `Problem`, and computes outputs from `model_`."""

    model_: Model
    random_state: Any

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags

    def _clear_fitted_attributes(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _validate_inputs(self, X: Any) -> Any:
        """Return a table for a DataFrame, whose columns may hold text, and otherwise a dense array."""
        is_fitted = hasattr(self, "model_")
        if self.model_.input_schema.layout if is_fitted else hasattr(X, "columns"):
            validate_data(self, X, reset=not is_fitted, skip_check_array=True)
            table = as_table(X)
            _warn_notes(table.notes)
            return table
        X = validate_data(self, X, reset=not is_fitted, accept_sparse="csr", ensure_all_finite="allow-nan")
        if isinstance(X, np.ndarray):
            return X
        if X.shape[0] * X.shape[1] > MAX_INPUT_SIZE:
            raise InputError(
                f"A sparse X of shape {X.shape} is too large to make dense: the limit is {MAX_INPUT_SIZE:,} "
                "cells. Reduce its dimension first."
            )
        return X.toarray()

    def _build_dataset(self, X: Any, y: Any) -> Dataset:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        target_name, inputs = getattr(y, "name", None), self._validate_inputs(X)
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(range(len(inputs)), y)
        if is_classifier(self):
            y = column_or_1d(y, warn=True)
            check_classification_targets(y)
        task: Task = "classification" if is_classifier(self) else "regression"
        return Dataset("(X, y)", inputs, y, task, target_name=str(target_name or "target"))

    def _set_classes(self, classes: Any) -> None:
        if not hasattr(self, "model_"):
            if classes is None:
                raise InputError("The first call to partial_fit needs `classes`, the list of all labels.")
            self.classes_ = np.unique(classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"`classes` must stay {self.classes_.tolist()}. Call fit to start again.")

    def _encode_dataset(self, data: Dataset) -> Problem:
        """Encode `data` with the encoders of `model_`, or with newly fitted ones if there is no model."""
        if hasattr(self, "model_"):
            encoding, targets = self.model_.encoding, self.model_.targets
            assert encoding and targets
        else:
            encoding = fit_encoding(data.inputs)
            targets = fit_targets(getattr(self, "classes_", data.targets), data.task)
            features = encoding.features if isinstance(encoding, TableEncoder) else ()
            _warn_notes(
                f"Column {f.name!r} is {f.describe()}." for f in features if isinstance(f, DroppedColumn)
            )
        x, notes = encoding.encode(data.inputs)
        _warn_notes(notes)
        return Problem(data, encoding, targets, (x, targets.encode(data.targets)), None, None)

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state) % 2**31
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _set_model(
        self, problem: Problem, networks: Sequence[Network], settings: Mapping[str, Any], is_partial: bool
    ) -> Self:
        first, *others = (resize_input_layer(net, problem.encoding.width) for net in networks)
        model = build_model(
            problem, Committee((first, *others)) if others else first, describe_setting(settings)
        )
        # One call's rows are not all the training rows of a stream.
        self.model_ = replace(model, fingerprints=None) if is_partial else model
        return self

    def _compute_outputs(self, X: Any, output_activation: str | None = None) -> np.ndarray:
        """Apply the networks in float64, the precision that scikit-learn's tools expect of probabilities."""
        check_is_fitted(self)
        x, _, notes = self.model_.encode(self._validate_inputs(X))
        _warn_notes(notes)
        input_size = get_padded_shape(x)[1]

        def convert_network(net: Network) -> Network:
            activations = *net.activations[:-1], output_activation or net.output_activation
            net = replace(resize_input_layer(net, input_size), activations=activations)
            return jax.tree.map(lambda leaf: leaf.astype(np.float64), net)

        committee = Committee(tuple(map(convert_network, self.model_.networks)))
        return Model(committee).outputs(pad_array(x, len(x), input_size))


def _warn_notes(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=4)
