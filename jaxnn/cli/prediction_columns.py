"""Predictions as named columns, for a terminal or a CSV file."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from jaxnn.models.model import Model, Prediction


def build_prediction_columns(
    model: Model, prediction: Prediction, is_csv: bool
) -> list[tuple[str, list[Any]]]:
    """Return the predictions and their probabilities, and if `is_csv` every class's probability."""
    if not model.labels:
        return split_outputs("prediction", prediction.values)
    labels = prediction.values.tolist()
    columns = [
        ("prediction", ["blank" if label is None else label if is_csv else str(label) for label in labels])
    ]
    if prediction.probabilities is not None:
        probabilities = prediction.probabilities.round(6).tolist()
        # With a decision threshold, the predicted class need not be the most probable one.
        indices = {label: index for index, label in enumerate(model.labels)}
        pairs = zip(probabilities, labels, strict=True)
        columns.append(("probability", [row[indices.get(label, 0)] for row, label in pairs]))
        if is_csv:
            columns += [
                (f"probability of {label}", [row[index] for row in probabilities])
                for label, index in indices.items()
            ]
    return columns


def split_outputs(name: str, values: np.ndarray) -> list[tuple[str, list[Any]]]:
    """Return one named column, or a numbered column for each of several outputs."""
    if values.ndim == 1:
        return [(name, values.tolist())]
    return [(f"{name} {index}", column) for index, column in enumerate(values.T.tolist(), 1)]
