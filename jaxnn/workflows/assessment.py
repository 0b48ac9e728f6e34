"""From trained networks to a model, and what the rows that they did not train on say about it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.core.network import Committee, Network
from jaxnn.data.splits import encode_test_targets
from jaxnn.models.evaluation import Evaluation, score_prediction
from jaxnn.models.fingerprints import SplitFingerprints, compute_fingerprints
from jaxnn.models.model import Model
from jaxnn.models.scores import compute_regression_metrics
from jaxnn.recipes.problem import Problem
from jaxnn.sweeps.results.diagnostics import diagnose_stack, label_classes
from jaxnn.training.history import History


class HeldOut(NamedTuple):
    """Outputs for rows that did not train the networks, with those rows' encoded targets and sample weights."""

    outputs: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


def build_model(problem: Problem, network: Network | Committee, settings: Mapping[str, Any]) -> Model:
    """Combine a network that was trained on `problem` with its encoders and row fingerprints."""
    model = Model(
        jax.device_put(network), problem.encoding, problem.targets, problem.source.target_name, settings
    )
    test_rows = None
    if problem.test is not None:
        test_rows = model.encode(problem.test.inputs)[0], encode_test_targets(problem.targets, problem.test)
    fingerprints = SplitFingerprints._make(
        np.sort(compute_fingerprints(*rows)) if rows else np.empty(0, np.uint32)
        for rows in (problem.training, problem.validation, test_rows)
    )
    return replace(model, fingerprints=fingerprints)


def select_held_out(problem: Problem, model: Model, out_of_fold: np.ndarray | None = None) -> HeldOut | None:
    """Return the validation rows if there are any, and else the rows that have `out_of_fold` outputs."""
    if problem.validation is not None:
        x, y = problem.validation
        return HeldOut(model.outputs(x), y, problem.validation_weights)
    if out_of_fold is None:
        return None
    mask = ~np.isnan(out_of_fold[:, 0])
    rows = HeldOut(out_of_fold, problem.training[1], problem.training_weights)
    return jax.tree.map(lambda array: array[mask], rows)


def score_held_out(model: Model, held_out: HeldOut | None) -> float:
    """Return the weighted accuracy, or R² for regression; NaN without rows."""
    if held_out is None or (held_out.weights is not None and not held_out.weights.any()):
        return np.nan
    outputs, y, weights = held_out
    if not (model.labels and model.targets):
        return compute_regression_metrics(y, outputs, (1.0,) * model.output_size, weights)["r2"]
    return float(np.average(model.targets.encode(model.decode(outputs).values) == y, weights=weights))


def evaluate_out_of_fold(
    problem: Problem, model: Model, outputs: np.ndarray
) -> tuple[Evaluation, np.ndarray]:
    """Score the training rows that have `outputs`. Also return their indices in the data that was given."""
    mask = ~np.isnan(outputs[:, 0])
    rows = np.arange(len(problem.source))[problem.training_rows][mask]
    evaluation = score_prediction(problem.targets, problem.source.take(rows), model.decode(outputs[mask]))
    return evaluation, rows if problem.source_mask is None else np.flatnonzero(problem.source_mask)[rows]


def diagnose_evaluation(evaluation: Evaluation, history: History) -> tuple[str, ...]:
    """Return the warnings that a sweep's member would get for these predictions and this history."""
    measures: dict[str, Any] = {"r2": evaluation.figures.get("r2")}
    if (counts := evaluation.confusion) is not None:
        measures = {"hits": np.diag(counts), "examples": counts.sum(axis=1), "answers": counts.sum(axis=0)}
    arrays = {name: np.array([value]) for name, value in (measures | {"diverged_at": 0}).items()}
    (diagnostics,), _ = diagnose_stack(arrays, np.array([history.accuracy[history.best_epoch - 1]]))
    return tuple(map(str, label_classes(diagnostics, evaluation.labels)))
