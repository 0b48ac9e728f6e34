"""Scoring a model on labelled examples that it was not trained on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxnn._utils.formatting import format_count, format_list, quote_value
from jaxnn.data.dataset import Dataset
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler
from jaxnn.data.loading import load_data
from jaxnn.data.splits import encode_test_targets
from jaxnn.data.tabular.table import Table
from jaxnn.errors import InputError
from jaxnn.models.fingerprints import compute_fingerprints, match_splits
from jaxnn.models.model import Model, Prediction
from jaxnn.models.scores import PRIMARY_METRICS as PRIMARY_METRICS
from jaxnn.models.scores import (
    compute_class_metrics,
    compute_classification_metrics,
    compute_probability_metrics,
    compute_regression_metrics,
    count_confusion,
)

# The confusion matrix grows with the square of this number.
MAX_UNSEEN_CLASSES = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model's predictions on a data set, and their metrics.

    Attributes:
        data: The rows that were scored. Its notes say which they are.
        prediction: The model's prediction for each of those rows.
        figures: `accuracy`, `balanced_accuracy`, for two classes `f1`, and for a model with probabilities
            `log_loss`, `roc_auc` and `average_precision`; or `r2`, `mean_absolute_error` and
            `root_mean_squared_error`. They are weighted if `data` has sample weights.
        labels: The model's classes, followed by any classes of `data` that it lacks.
        confusion: The number of rows of each true class (rows) and predicted class (columns), in the order
            of `labels`; None for regression.
    """

    data: Dataset
    prediction: Prediction
    figures: dict[str, float]
    labels: tuple[Any, ...] = ()
    confusion: np.ndarray | None = None

    @property
    def classes(self) -> list[dict[str, Any]]:
        """Each class's `label`, `examples`, `precision`, `recall` and `f1`; NaN where one is undefined."""
        if self.confusion is None:
            return []
        metrics = compute_class_metrics(self.confusion)
        return [
            {"label": label} | {name: values[index].item() for name, values in metrics.items()}
            for index, label in enumerate(self.labels)
        ]

    def __repr__(self) -> str:
        return f"Evaluation({', '.join(f'{name} {value:.4g}' for name, value in self.figures.items())})"


def evaluate(
    model: Model,
    data: Any = None,
    *,
    target: str | int | None = None,
    all_rows: bool = False,
    sample_weight: Any = None,
    **read_options: Any,
) -> Evaluation:
    """Score a model on held-out rows.

    These are the test split of `data` if it has one. If `data` contains rows that the model was trained on,
    in any format or row order, those are omitted. Otherwise every row is scored.

    Args:
        model: A model with an input encoding and targets.
        data: Anything that `load_data` takes; by default the bundled digits.
        target: The target column, by name or position from 1; by default the model's.
        all_rows: Whether to score every row, including those that the model was trained on.
        sample_weight: A column's name, or a weight for each row; by default the model's weight column.
        **read_options: `encoding`, `delimiter`, `decimal`, `header`, `date_order`, `sheet` and
            `max_year`, as for `load_data`.

    Returns:
        The evaluation. A row of a class that the model lacks counts as an error.

    Raises:
        InputError: The model is a bare network, `data` does not match it, or no row was held out.
    """
    if model.encoding is None or model.targets is None:
        raise InputError("This model is a bare network, with no labels to compare. Use jaxnn.accuracy on it.")
    if data is None and not model.input_schema.is_normalized:
        raise InputError("This model was not trained on digits. Pass the data to score it on.")
    examples = _load_examples(model, data, target, read_options | {"sample_weight": sample_weight})
    if test := examples.test:
        examples = _concatenate_splits(examples, test) if all_rows else test
    x, _, notes = model.encode(examples.inputs)
    if model.fingerprints and not all_rows:
        row_count, examples = len(examples), _select_held_out_rows(model, examples, x)
        if len(examples) < row_count:
            x, _, notes = model.encode(examples.inputs)
    elif not (all_rows or test or model.input_schema.picture_shape):
        examples = _add_note(examples, "The model does not record its training rows, so every row is scored.")
    return score_prediction(model.targets, examples, model.decode(model.outputs(x))._replace(notes=notes))


def score_prediction(
    targets: LabelEncoder | TargetScaler, examples: Dataset, prediction: Prediction
) -> Evaluation:
    """Compare `prediction` with the targets of `examples`."""
    expected, weights = encode_test_targets(targets, examples), examples.weights
    if weights is not None and not weights.any():
        raise InputError(
            f"Every scored row of {examples.name} has sample weight 0. Give some a positive weight."
        )
    if isinstance(targets, TargetScaler):
        metrics = compute_regression_metrics(examples.targets, prediction.values, targets.scale, weights)
        return Evaluation(examples, prediction, metrics)
    labels = targets.labels
    if (unseen_mask := expected < 0).any():
        unseen_targets = examples.targets[unseen_mask].ravel().tolist()
        indices = {label: index for index, label in enumerate(dict.fromkeys(unseen_targets), len(labels))}
        if len(indices) > MAX_UNSEEN_CLASSES:
            raise InputError(
                f"The target has {len(indices):,} classes that the model lacks, and the limit is "
                f"{MAX_UNSEEN_CLASSES:,}. Check that {quote_value(examples.target_name)} is the target."
            )
        expected[unseen_mask], labels = [indices[label] for label in unseen_targets], (*labels, *indices)
        note = (
            f"The model has no class {format_list(list(indices))}, so it is counted as wrong on "
            f"{format_count(len(unseen_targets), 'row')}."
        )
        prediction = prediction._replace(notes=(*prediction.notes, note))
    predicted = targets.encode(prediction.values)
    weighted_confusion = count_confusion(expected, predicted, len(labels), weights)
    metrics = compute_classification_metrics(weighted_confusion, is_binary=targets.width == 2)
    if prediction.probabilities is not None:
        metrics |= compute_probability_metrics(expected, prediction.probabilities, weights)
    return Evaluation(
        examples, prediction, metrics, labels, count_confusion(expected, predicted, len(labels))
    )


def _load_examples(
    model: Model, data: Any, target: str | int | None, read_options: dict[str, Any]
) -> Dataset:
    """Load `data`. For a model trained on arrays, a column named `target_name` precedes the last column."""
    examples = load_data(
        data,
        target=target,
        task="classification" if model.labels else "regression",
        schema=model.input_schema,
        **read_options,
    )
    name = model.target_name
    if target is not None or not isinstance(examples.inputs, Table) or examples.target_name == name:
        return examples
    if (
        examples.inputs.match_columns([name])
        and model.encoding
        and name not in model.encoding.get_column_slices()
    ):
        return _load_examples(model, data, name, read_options)
    return _add_note(examples, f"The target is column {quote_value(examples.target_name)}.")


def _select_held_out_rows(model: Model, examples: Dataset, x: np.ndarray) -> Dataset:
    """Drop the rows that training used from `examples`, whose encoded inputs are `x`."""
    assert model.fingerprints and model.targets
    y = encode_test_targets(model.targets, examples)
    match = match_splits(model.fingerprints, compute_fingerprints(x, y))
    if not match.has_overlap:
        return examples
    if not match.is_training_data and model.labels and (y < 0).any():
        # No part of the training data has a class that the model lacks, so this is another data set.
        note = f"{match.training.sum():,} of the {len(examples):,} scored rows are among the model's training rows."
        return _add_note(examples, note)
    mask, kind = match.test | match.new, "test and new" if match.new.any() else "test"
    if not mask.any():
        mask, kind = match.validation, "validation"
    if not mask.any():
        raise InputError(
            f"The model was trained on every row of {examples.name}, so none is held out. "
            "Pass other data, or --all-rows (all_rows=True) for the training score."
        )
    return _add_note(
        examples.take(np.flatnonzero(mask)),
        f"The model was trained on {'' if match.is_training_data else 'part of '}this data, so only its {kind} "
        f"rows are scored: {mask.sum():,} of {len(examples):,}. Pass --all-rows (all_rows=True) to score every row.",
    )


def _concatenate_splits(training: Dataset, test: Dataset) -> Dataset:
    if isinstance(training.inputs, Table) or isinstance(test.inputs, Table):
        raise InputError("all_rows=True cannot join two tables. Evaluate the data and its `test` separately.")
    inputs, targets = (
        np.concatenate([training.inputs, test.inputs]),
        np.concatenate([training.targets, test.targets]),
    )
    weights = None
    if training.weights is not None or test.weights is not None:
        weights = np.concatenate(
            [np.ones(len(s)) if s.weights is None else s.weights for s in (training, test)]
        )
    return replace(
        training, inputs=inputs, targets=targets, test=None, weights=weights, groups=None, times=None
    )


def _add_note(examples: Dataset, note: str) -> Dataset:
    return replace(examples, notes=(*examples.notes, note))
