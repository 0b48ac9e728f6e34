"""Classification and regression metrics of decoded predictions, on the host and in float64."""

import numpy as np

PRIMARY_METRICS = {"classification": "accuracy", "regression": "r2"}


def count_confusion(
    expected: np.ndarray, predicted: np.ndarray, class_count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count the rows, or sum their weights, for each true class (rows) and predicted class (columns)."""
    cells = expected.astype(np.int64) * class_count + predicted
    return np.bincount(cells, weights, class_count**2).reshape(class_count, class_count)


def compute_class_metrics(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Compute each class's example count, precision, recall and F1, with NaN where one is undefined."""
    correct, examples, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return {
            "examples": examples,
            "precision": correct / predicted,
            "recall": correct / examples,
            "f1": 2 * correct / (examples + predicted),
        }


def compute_classification_metrics(confusion: np.ndarray, is_binary: bool) -> dict[str, float]:
    """Compute accuracy, the mean recall of the classes that occur and, if `is_binary`, the F1 of class 1."""
    class_metrics = compute_class_metrics(confusion)
    return {
        "accuracy": float(np.trace(confusion) / confusion.sum()),
        "balanced_accuracy": float(np.nanmean(class_metrics["recall"])),
    } | ({"f1": float(class_metrics["f1"][1])} if is_binary else {})


def compute_probability_metrics(
    expected: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """Compute log loss, ROC AUC and average precision. A class index past the last column has probability 0.

    The last two are those of class 1 among two classes, and otherwise the mean over the classes that occur,
    each against the rest. They are NaN where they are undefined.
    """
    row_count, class_count = probabilities.shape
    weights = np.ones(row_count) if weights is None else weights
    true_probabilities = probabilities[np.arange(row_count), np.minimum(expected, class_count - 1)]
    true_probabilities[expected >= class_count] = 0
    losses = -np.log(true_probabilities.clip(np.finfo(np.float64).eps))
    class_weights = np.bincount(expected, weights, class_count)
    areas = [
        _compute_curve_areas(probabilities[:, index], expected == index, weights)
        for index in ([1] if class_count == 2 else range(class_count))
        if class_weights[index] > 0
    ]
    roc_auc, average_precision = np.mean(areas, axis=0).tolist() if areas else (np.nan, np.nan)
    log_loss = float(np.average(losses, weights=weights))
    return {"log_loss": log_loss, "roc_auc": roc_auc, "average_precision": average_precision}


def compute_regression_metrics(
    expected: np.ndarray, predicted: np.ndarray, scale: tuple[float, ...], weights: np.ndarray | None = None
) -> dict[str, float]:
    """Compute the errors in the targets' units, and R² with each target divided by its `scale`."""
    expected = np.asarray(expected, np.float64).reshape(-1, len(scale))
    weights = np.ones(len(expected)) if weights is None else weights
    fractions = (weights / weights.sum())[:, None]
    errors, offsets = expected - predicted.reshape(expected.shape), expected - expected[weights.argmax()]
    deviation = _compute_root_mean_square((offsets - (offsets * fractions).sum(axis=0)) / scale, fractions)
    relative_error = _compute_root_mean_square(errors / scale, fractions) / deviation if deviation else np.nan
    return {
        "r2": 1 - relative_error * relative_error,
        "mean_absolute_error": float(np.sum(np.abs(errors) * (fractions / len(scale)))),
        "root_mean_squared_error": _compute_root_mean_square(errors, fractions),
    }


def _compute_curve_areas(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the areas under the ROC curve and under the step-wise precision-recall curve."""
    order = np.argsort(-scores)
    is_last_of_score = np.diff(scores[order], append=-np.inf) != 0
    true_positives, false_positives = (
        np.concatenate([[0], (weights * mask)[order].cumsum()[is_last_of_score]])
        for mask in (is_positive, ~is_positive)
    )
    recall = true_positives / true_positives[-1]
    with np.errstate(invalid="ignore"):
        roc_auc = np.trapezoid(recall, false_positives) / false_positives[-1]
        precision = true_positives / (true_positives + false_positives)
    return float(roc_auc), float(np.nansum(np.diff(recall) * precision[1:]))


def _compute_root_mean_square(values: np.ndarray, fractions: np.ndarray) -> float:
    magnitudes = np.abs(values) * np.sqrt(fractions / values.shape[1])
    # Dividing by the largest magnitude keeps the squares from overflowing or underflowing.
    largest = float(magnitudes.max())
    return largest and largest * float(np.sqrt(np.sum((magnitudes / largest) ** 2)))
