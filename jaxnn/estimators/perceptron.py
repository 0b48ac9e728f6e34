"""The perceptron as a classifier."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from jaxnn import perceptron
from jaxnn.estimators.base import Estimator
from jaxnn.estimators.padding import get_padded_shape, pad_array
from jaxnn.recipes.selection import PERCEPTRON_EPOCHS
from jaxnn.workflows.train import fit_perceptron


@dataclass(eq=False, repr=False)
class PerceptronClassifier(ClassifierMixin, Estimator):
    """The perceptron learning rule on encoded inputs: one unit for two classes, else one-versus-rest.

    Attributes:
        epochs: The maximum number of passes over the rows in `fit`.
        pocket: Whether `fit` returns the best weights seen instead of the last.
        random_state: The seed of the row order in `fit`.
    """

    epochs: int = PERCEPTRON_EPOCHS
    _: KW_ONLY
    pocket: Any = True
    random_state: Any = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Train from zero weights, with the rows shuffled once.

        Args:
            X: An array, a sparse matrix or a DataFrame.
            y: The label of each row.

        Returns:
            The estimator.

        Raises:
            ValueError: The data or a parameter is invalid.
        """
        self._clear_fitted_attributes()
        data = self._build_dataset(X, y)
        self._set_classes(data.targets)
        problem = self._encode_dataset(data)
        x, labels = problem.training
        # The rule has no row weights, but repeating a row does not change the set of separating planes.
        row_count, input_size = get_padded_shape(x)
        padded_rows = pad_array(x, row_count, input_size), np.resize(labels, row_count)
        settings: dict[str, Any] = {"epochs": self.epochs, "pocket": bool(self.pocket)}
        net, report = fit_perceptron(
            replace(problem, training=padded_rows, seed=self._draw_seed()), **settings
        )
        self.converged_ = bool(np.all(report.converged))
        return self._set_model(problem, [net], {"recipe": "perceptron", **settings}, is_partial=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Apply the rule to each row once, in order. The first call fixes the encoding.

        Args:
            X: As for `fit`.
            y: As for `fit`.
            classes: All labels of the stream, which the first call requires.

        Returns:
            The estimator.

        Raises:
            ValueError: The data is invalid, or `classes` is missing or changed.
        """
        self._set_classes(classes)
        problem = self._encode_dataset(self._build_dataset(X, y))
        (x, labels), class_count = problem.training, len(self.classes_)
        signs = np.where(labels[:, None] == np.arange(class_count == 2, class_count), 1, -1)
        units = None
        if hasattr(self, "model_"):
            (layer,) = self.model_.networks[0].layers
            units = perceptron.Perceptron(*layer)
        units, report = perceptron.fit(x, signs, 1, start=units)
        self.converged_ = bool(np.all(report.converged))
        net = perceptron.as_network(units, "sign" if class_count == 2 else "linear")
        return self._set_model(problem, [net], {"recipe": "perceptron", "pocket": False}, is_partial=True)

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the scores w·x + b.

        Args:
            X: Rows with the columns of training.

        Returns:
            For two classes, one score for each row, positive for the second class; else one for each class.
        """
        scores = self._compute_outputs(X, "linear")
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Predict labels.

        Args:
            X: Rows with the columns of training.

        Returns:
            The label with the highest score for each row.
        """
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
