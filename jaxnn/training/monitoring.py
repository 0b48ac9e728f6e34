"""The end of an epoch: validation, divergence, early stopping and probes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxnn.core.costs import COSTS
from jaxnn.core.embedding import embed_inputs
from jaxnn.core.metrics import METRICS, accuracy, r2
from jaxnn.errors import InputError
from jaxnn.training.data import TrainingData, is_regression
from jaxnn.training.history import Metrics, TrainingMetrics, ValidationMetrics
from jaxnn.training.sampling import count_batches
from jaxnn.training.state import BestEpoch, State, TrainingCounters, compute_parameter_norm
from jaxnn.training.weighting import compute_weighted_cost

# A run with finite values has diverged if its cost exceeds the targets' scale and its parameters' norm exceeds
# the initial one, each by this factor. Either alone can come from outliers or from a small initialization.
DIVERGED_COST_FACTOR, DIVERGED_NORM_FACTOR = 1e6, 10


def advance_counters(state: State, data: TrainingData) -> State:
    """Count one more epoch and its steps."""
    key, epoch, steps = state.counters
    return replace(
        state,
        counters=TrainingCounters(key, epoch + 1, steps + count_batches(state.settings, data.row_count)),
    )


def is_validation_due(state: State) -> Any:
    """Whether the epoch that was just counted is validated: every `validate_every` epochs, and the last."""
    settings, (_, epoch, steps) = state.settings, state.counters
    if settings.validate_every is None:
        return True
    is_last = epoch == settings.epochs if settings.steps is None else steps >= settings.steps
    return (epoch % settings.validate_every == 0) | is_last


def validate_member(state: State, validation: TrainingData) -> ValidationMetrics:
    """Measure one member on the validation rows."""
    net, settings, (x, y, weights, _, mask) = state.network, state.settings, validation.gather_rows()
    if (
        net.embedding
        and settings.cost in COSTS.values()
        and settings.metric in (None, "cost", *METRICS.values())
    ):
        # XLA merges the forward passes below only from the first layer on. A user's function gets the whole network.
        x, net = embed_inputs(net.embedding, x), replace(net, embedding=None)
    cost = compute_weighted_cost(
        settings.cost, net, x, y, None if weights is None else weights / weights.mean()
    )
    regresses = is_regression(net, validation)
    metric = settings.metric or (r2 if regresses else accuracy)
    options = {"where": mask} if metric in METRICS.values() else {}
    values = (
        cost,
        jnp.nan if regresses else accuracy(net, x, y, mask),
        -cost if isinstance(metric, str) else metric(net, x, y, **options),
    )
    return ValidationMetrics._make(jnp.asarray(value, settings.learning_rate.dtype) for value in values)


def validate_if_due(
    validate: Callable[[State, TrainingData], ValidationMetrics],
    state: State,
    validation: TrainingData | None,
) -> ValidationMetrics | None:
    """Call `validate` on a member or a stack if any member is due. The others' metrics are NaN."""
    if validation is None:
        return None
    if (is_due := is_validation_due(state)) is True:
        return validate(state, validation)
    nan = jnp.full_like(state.settings.learning_rate, jnp.nan)
    missing = ValidationMetrics(nan, nan, nan)
    metrics = jax.lax.cond(is_due.any(), lambda: validate(state, validation), lambda: missing)
    return _select_leaves(is_due, metrics, missing)


def finish_epoch(
    before: State,
    after: State,
    training: TrainingMetrics,
    validation: ValidationMetrics | None,
    data: TrainingData,
) -> tuple[State, Metrics]:
    """Return the state from which one member continues, and the epoch's metrics."""
    missing = jnp.full_like(training.cost, jnp.nan)
    training = training._replace(accuracy=missing) if is_regression(after.network, data) else training
    metrics = Metrics(*training, *(validation or (missing, missing, -training.cost)))
    state = _update_status(before, after, metrics, _has_diverged(after, training.cost, data))
    return state, _select_leaves(before.running, metrics, Metrics(*(missing,) * len(metrics)))


def evaluate_probes(state: State, was_running: Array) -> dict[str, Any]:
    """Evaluate the probes on the latest network. Values are floats, NaN once the run has ended."""

    def mask_value(value: Any) -> Array:
        return jnp.where(was_running & (state.diverged_at == 0), jnp.asarray(value), jnp.nan)

    values = {name: probe(state.network) for name, probe in state.settings.probes or ()}
    for name, value in values.items():
        if value is None or isinstance(value, str | dict):
            raise InputError(f"Probe {name!r} returned {type(value).__name__}. Return one array or number.")
    return {name: mask_value(value) for name, value in values.items()}


def _has_diverged(state: State, cost: Array, data: TrainingData) -> Array:
    norm = compute_parameter_norm(state.network, cost.dtype)
    target_scale = 1 + jnp.mean(data.y.astype(cost.dtype) ** 2) if data.y.ndim == 2 else 1
    has_exploded = (cost > DIVERGED_COST_FACTOR * target_scale) & (
        norm > DIVERGED_NORM_FACTOR * state.initial_norm
    )
    return has_exploded | ~jnp.isfinite(cost) | ~jnp.isfinite(norm)


def _update_status(before: State, after: State, metrics: Metrics, has_diverged: Array) -> State:
    """Keep the new parameters, unless the run had already ended or has just diverged."""
    epoch, best, patience = after.counters.epoch, before.best, before.settings.patience
    is_accepted = before.running & ~has_diverged
    is_scored = is_accepted & is_validation_due(after)

    # The lower cost breaks a tie in the score, which accuracy on a few rows often gives.
    score = jnp.nan_to_num(metrics.score, nan=-jnp.inf, neginf=-jnp.inf)
    cost = jnp.where(jnp.isnan(metrics.validation_cost), metrics.cost, metrics.validation_cost)
    has_improved = is_scored & ((score > best.score) | ((score == best.score) & (cost < best.cost)))
    latest = BestEpoch(epoch, score, cost, best.network and after.network)
    best = _select_tree(has_improved, optax.tree.cast_like(latest, best), best)
    network, optimizer_state = _select_tree(
        is_accepted, (after.network, after.optimizer_state), (before.network, before.optimizer_state)
    )

    should_stop_early = is_scored & (patience is not None and epoch - best.epoch >= patience)
    return replace(
        before,
        counters=after.counters,
        network=network,
        optimizer_state=optimizer_state,
        best=best,
        diverged_at=jnp.where(before.running & has_diverged, epoch, before.diverged_at),
        stopped_at=jnp.where(should_stop_early, epoch, before.stopped_at),
    )


def _select_leaves(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def _select_tree(condition: Array, if_true: Any, if_false: Any) -> Any:
    """Compute `_select_leaves` by a branch, which for a lone network compiles no kernel for each leaf."""
    return jax.lax.cond(condition, lambda: if_true, lambda: if_false)
