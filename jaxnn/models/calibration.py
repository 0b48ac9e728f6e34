"""What a model takes from held-out predictions: a decision threshold, or the residuals for intervals."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn.data.encoding.targets import TargetScaler
from jaxnn.models.intervals import summarize_residuals
from jaxnn.models.model import Model

# Functions of the weighted counts of true positives, true negatives, positives and negatives.
THRESHOLD_METRICS: dict[str, Callable[..., np.ndarray]] = {
    "accuracy": lambda tp, tn, p, n: (tp + tn) / (p + n),
    "balanced_accuracy": lambda tp, tn, p, n: (tp / p + tn / n) / 2,
    "f1": lambda tp, tn, p, n: 2 * tp / (tp + p + n - tn),
}
# Scores that differ by less than this differ only by the rounding of cumulative sums.
_TIE_TOLERANCE = 1e-12


def calibrate_model(
    model: Model, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, metric: Any = None
) -> Model:
    """Store a decision threshold or residuals in `model`, from rows that did not train their networks.

    Args:
        model: A model with `targets`.
        outputs: Out-of-fold or validation outputs, as from `Model.outputs`. Rows with NaN are skipped.
        y: The encoded targets of those rows: class indices or standardized values.
        weights: Sample weights, or None. Rows of weight 0 are skipped; residuals are otherwise unweighted.
        metric: A metric's name or function, or None.

    Returns:
        For regression, the model with `residuals`. For two classes with probabilities and a `metric` in
        `THRESHOLD_METRICS`, the model with the `threshold` that maximizes it. Otherwise `model`.
    """
    outputs = np.asarray(outputs)
    weights = np.ones(len(outputs)) if weights is None else np.asarray(weights, np.float64)
    mask = np.isfinite(outputs).all(axis=1) & (weights > 0)
    outputs, y, weights = outputs[mask], np.asarray(y)[mask], weights[mask]
    if not mask.any():
        return model
    if isinstance(model.targets, TargetScaler):
        residuals = np.abs(y.reshape(outputs.shape).astype(np.float64) - outputs) * model.targets.scale
        return replace(model, residuals=summarize_residuals(residuals))
    metric_name = getattr(metric, "__name__", metric)
    if metric_name not in THRESHOLD_METRICS or len(model.labels or ()) != 2:
        return model
    probabilities, is_positive = model.decode(outputs).probabilities, y.ravel() == 1
    if probabilities is None or is_positive.all() or not is_positive.any():
        return model
    return replace(model, threshold=choose_threshold(probabilities[:, 1], is_positive, weights, metric_name))


def choose_threshold(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, metric: str) -> float:
    """Return the t for which `scores > t` maximizes `metric`: midway between two scores, or 0.5 if that ties.

    >>> choose_threshold(np.array([0.125, 0.25, 0.375]), np.array([False, False, True]), np.ones(3), "f1")
    0.3125
    """
    distinct_scores, indices = np.unique(scores, return_inverse=True)
    false_negatives, true_negatives = (
        np.concatenate([[0], np.bincount(indices, weights * mask).cumsum()])
        for mask in (is_positive, ~is_positive)
    )
    positives, negatives = false_negatives[-1], true_negatives[-1]
    values = THRESHOLD_METRICS[metric](positives - false_negatives, true_negatives, positives, negatives)
    # Every threshold from lower[i] up to, but excluding, upper[i] gives values[i].
    lower, upper = np.concatenate([[0], distinct_scores]), np.concatenate([distinct_scores, [1]])
    midpoints = np.minimum((lower + upper) / 2, np.maximum(np.nextafter(upper, 0), lower))
    candidates = np.where((lower <= 0.5) & (upper > 0.5), 0.5, midpoints)
    best = candidates[values >= values.max() - _TIE_TOLERANCE]
    return float(best[np.abs(best - 0.5).argmin()])
