"""Raw data prepared for training: split, then encoded with statistics of the training rows alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from jaxnn.data import splits
from jaxnn.data.dataset import Dataset
from jaxnn.data.encoding.encoders import Encoder, fit_encoding
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler, fit_targets
from jaxnn.data.tasks import Task

type EncodedRows = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Encoded training and validation rows, and raw test rows.

    Attributes:
        source: The training and validation rows as they were read.
        encoding: The input encoder, fitted on the training rows.
        targets: The target encoder.
        training: The encoded training rows, as `(x, y)`.
        validation: The encoded validation rows, or None.
        test: The test rows, or None.
        seed: The seed of the split and of the batch order.
        training_weights: The sample weights of the training rows, or None.
        validation_weights: The sample weights of the validation rows, or None.
        validation_origin: "default" if `prepare` was given no `validation`, else "fraction" or "data".
            Validation data that was given separately is not part of `source`.
        source_mask: Which rows of the data that `prepare` was given are in `source`.
        training_rows: The training rows, as indices or a slice of `source`.
    """

    source: Dataset
    encoding: Encoder
    targets: LabelEncoder | TargetScaler
    training: EncodedRows
    validation: EncodedRows | None
    test: Dataset | None
    seed: int = 0
    training_weights: np.ndarray | None = None
    validation_weights: np.ndarray | None = None
    validation_origin: Literal["default", "fraction", "data"] = "default"
    source_mask: np.ndarray | None = None
    training_rows: splits.RowSelection = field(default_factory=lambda: slice(None))

    @property
    def task(self) -> Task:
        """Either "classification" or "regression"."""
        return self.source.task

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """The classes in the order of their indices; None for regression."""
        return self.targets.labels if isinstance(self.targets, LabelEncoder) else None

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows in each split."""
        validation_count = len(self.validation[1]) if self.validation else 0
        return {
            "training": len(self.training[1]),
            "validation": validation_count,
            "test": len(self.test or ()),
        }

    def folds(self, count: int) -> Iterator[Problem]:
        """Split the training and validation rows for cross-validation.

        Args:
            count: The number of folds. They keep groups and duplicates whole, or chain forward in time.

        Returns:
            A problem for each fold, with its own fitted encoding and no test rows.

        Raises:
            InputError: `count` is below 2 or above the number of rows, groups or distinct times.
        """
        for training_rows, validation_rows in splits.split_folds(self.source, count, self.seed):
            problem = encode_problem(self.source, training_rows, validation_rows, None, self.seed)
            yield replace(problem, validation_origin="fraction")

    def __repr__(self) -> str:
        return f"Problem({self.source.name!r}, {self.task}, {self.counts})"


def encode_problem(
    source: Dataset,
    training_rows: splits.RowSelection,
    validation_rows: splits.RowSelection,
    test: Dataset | None,
    seed: int,
) -> Problem:
    """Fit the encoders on `training_rows` of `source`, and encode those and `validation_rows`."""
    training, validation = source.take(training_rows), source.take(validation_rows)
    encoding = fit_encoding(training.inputs)
    # The list of classes is not a statistic, and a fold may hold out a rare class's only row.
    targets = fit_targets((training if source.task == "regression" else source).targets, source.task)

    def encode_rows(examples: Dataset) -> EncodedRows:
        return encoding.encode(examples.inputs)[0], targets.encode(examples.targets)

    encoded_validation = encode_rows(validation) if len(validation) else None
    weights = training.weights, validation.weights if len(validation) else None
    encoded = encode_rows(training), encoded_validation
    return Problem(source, encoding, targets, *encoded, test, seed, *weights, training_rows=training_rows)


def merge_validation_rows(problem: Problem) -> Problem:
    """Return the problem that trains on every row of `problem.source` and has no validation rows."""
    if problem.validation is None:
        return problem
    merged = encode_problem(problem.source, slice(None), slice(0), problem.test, problem.seed)
    return replace(merged, validation_origin=problem.validation_origin, source_mask=problem.source_mask)


def encode_class_weight(problem: Problem, class_weight: Any) -> Any:
    """Key a mapping of class weights by class index instead of by label. Other values pass through."""
    if not (isinstance(class_weight, Mapping) and class_weight and isinstance(problem.targets, LabelEncoder)):
        return class_weight
    labels = np.array(list(class_weight), object)
    # As in scikit-learn, extra labels are allowed if every class has a weight, since a fold may lack a class.
    indices = problem.targets.encode(labels, allow_unknown=True)
    if len(set(indices) - {-1}) < problem.targets.width:
        indices = problem.targets.encode(labels)
    return {
        int(index): weight for index, weight in zip(indices, class_weight.values(), strict=True) if index >= 0
    }
