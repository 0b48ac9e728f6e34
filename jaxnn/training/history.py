"""What training records: the metrics of a batch, of an epoch and of a whole run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnn.core.metrics import compute_accuracy
from jaxnn.core.network import Network
from jaxnn.training.batching import Batch, BatchPlan


class TrainingMetrics(NamedTuple):
    """The cost and accuracy on training rows, measured before each batch's update."""

    cost: Array
    accuracy: Array


class ValidationMetrics(NamedTuple):
    """The cost, the accuracy and the score on validation rows."""

    cost: Array
    accuracy: Array
    score: Array


class Metrics(NamedTuple):
    """One epoch's metrics: NaN for what does not apply, and after a run has stopped.

    Attributes:
        cost: The mean training cost, each batch measured before its update.
        accuracy: The mean training accuracy, measured in the same way.
        validation_cost: The cost on the validation rows, after the epoch.
        validation_accuracy: The accuracy on the validation rows.
        score: `metric` on the validation rows, or minus the training cost if there are none.
    """

    cost: Array
    accuracy: Array
    validation_cost: Array
    validation_accuracy: Array
    score: Array


class History(NamedTuple):
    """Each epoch's `Metrics`, as arrays, and how the run ended. Epochs count from 1; 0 means never.

    With `probes=`, the attribute `probes` maps each name to its values, stacked along a first axis.

    Attributes:
        cost: The training cost.
        accuracy: The training accuracy.
        validation_cost: The validation cost.
        validation_accuracy: The validation accuracy.
        score: The score that ranks epochs.
        best_epoch: The epoch with the highest score.
        diverged_at: The epoch in which the run diverged.
        stopped_at: The epoch after which early stopping ended the run.
    """

    cost: Array
    accuracy: Array
    validation_cost: Array
    validation_accuracy: Array
    score: Array
    best_epoch: Array
    diverged_at: Array
    stopped_at: Array

    @property
    def probes(self) -> Mapping[str, Any]:
        """Each probe's values; empty if the run had none."""
        return getattr(self, "_probes", {})


class _ProbedHistory(History):
    """A history that unpacks to the same fields, and whose probes are leaves of its pytree too."""

    _probes: Mapping[str, Any]


def attach_probes(fields: Any, probes: Mapping[str, Any]) -> Any:
    """Create a history from its fields, with the values of any probes."""
    if not probes:
        return History._make(fields)
    history = _ProbedHistory._make(fields)
    history._probes = probes
    return history


def _flatten_history(history: History) -> tuple[Any, None]:
    return (tuple(history), history.probes), None


jax.tree_util.register_pytree_node(_ProbedHistory, _flatten_history, lambda _, parts: attach_probes(*parts))


def measure_batch(net: Network, batch: Batch | BatchPlan, cost: Array, outputs: Array) -> TrainingMetrics:
    """Pair a batch's cost with the weighted accuracy of its outputs."""
    accuracy = compute_accuracy(outputs, batch.y, net.output_activation, batch.weights)
    return TrainingMetrics(cost.astype(accuracy.dtype), accuracy)


def average_batches(metrics: TrainingMetrics, sizes: Array) -> TrainingMetrics:
    """Average over the leading step axis, with each batch weighted by its size."""
    fractions = sizes.astype(metrics.cost.dtype) / jnp.maximum(sizes.sum(), 1)
    shape = (len(sizes),) + (1,) * (metrics.cost.ndim - 1)
    return TrainingMetrics._make(jnp.sum(values * fractions.reshape(shape), axis=0) for values in metrics)
