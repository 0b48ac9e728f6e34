"""Choosing the bags of a committee by the loss of their out-of-fold outputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnn.recipes.problem import Problem, encode_class_weight
from jaxnn.training.data import apply_class_weights

type Loss = Callable[[np.ndarray], float]

LOSS_TOLERANCE = 3
"""On n rows, a loss within a factor of 1 + this / √n of the lowest is not evidence of a worse setting."""

GREEDY_STEP_COUNT = 8


def create_loss(problem: Problem, class_weight: Any) -> Loss:
    """Return the weighted log loss or squared error of outputs for the training rows. NaN rows are skipped."""
    y, weights = problem.training[1], problem.training_weights
    weights = np.ones(len(y)) if weights is None else weights
    weights = apply_class_weights(
        weights, y, problem.targets.width, encode_class_weight(problem, class_weight)
    )

    def compute_loss(outputs: np.ndarray) -> float:
        if problem.task == "regression":
            losses = np.square(outputs - y.reshape(outputs.shape)).sum(axis=1)
        else:
            losses = -np.log(outputs[np.arange(len(y)), y].clip(1e-7))
        return float(np.nansum(losses * weights))

    return compute_loss


def select_competitive(outputs: Sequence[np.ndarray], compute_loss: Loss) -> list[int]:
    """Return the indices of the `outputs` whose loss is within `LOSS_TOLERANCE` of the lowest.

    >>> select_competitive([np.full(100, loss) for loss in (1.2, 1.4, 1.0)], np.mean)
    [0, 2]
    """
    losses = np.array([compute_loss(each) for each in outputs])
    return np.flatnonzero(
        losses <= losses.min() + LOSS_TOLERANCE / len(outputs[0]) ** 0.5 * abs(losses.min())
    ).tolist()


def select_committee(outputs: Sequence[np.ndarray], compute_loss: Loss, default_count: int) -> list[int]:
    """Select greedily among the competitive `outputs`, starting with those among the first `default_count`.

    A row's out-of-fold output is that of one network, so a mean of several overrates a weak but different setting.
    """
    competitive = select_competitive(outputs, compute_loss)
    outputs, initial_count = [outputs[i] for i in competitive], sum(i < default_count for i in competitive)
    initial = range(initial_count) or [int(np.argmin([compute_loss(each) for each in outputs]))]
    return [competitive[i] for i in select_greedily(outputs, compute_loss, initial)]


def select_greedily(outputs: Sequence[np.ndarray], compute_loss: Loss, initial: Sequence[int]) -> list[int]:
    """Extend `initial`, `GREEDY_STEP_COUNT` times, by the index that gives the mean of `outputs` the lowest loss.

    An index may repeat, which weights it (Caruana and others, 2004). A step can raise the loss, so the result
    ends at the step with the lowest.
    """
    indices = list(initial)
    step_losses = [compute_loss(np.mean([outputs[index] for index in initial], axis=0))]
    for _ in range(GREEDY_STEP_COUNT):
        total = sum(outputs[index] for index in indices)
        losses = [compute_loss((total + each) / (len(indices) + 1)) for each in outputs]
        indices.append(int(np.argmin(losses)))
        step_losses.append(min(losses))
    return indices[: len(initial) + int(np.argmin(step_losses))]
