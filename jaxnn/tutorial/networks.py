"""Lessons 5 and 6: the digit network, and the size of its hidden layer."""

import jax
import numpy as np

from jaxnn import plots
from jaxnn.interpretation.explanation import explain
from jaxnn.recipes.preparation import prepare
from jaxnn.sweeps.api import sweep
from jaxnn.tutorial.lesson import Lesson
from jaxnn.workflows.train import train

HIDDEN_SIZES, SEED_COUNT, EPOCH_COUNT = [3, 10, 30, 100], 4, 10
OVERFIT_ROW_COUNT, OVERFIT_HIDDEN_SIZE = 100, 200


def run_digits_lesson() -> Lesson:
    """Train 784-30-10 with the classic recipe on the bundled sample."""
    problem = prepare()
    run = train(problem, recipe="classic")
    assert run.test is not None
    (net,), test_accuracy = run.model.networks, run.test.figures["accuracy"]
    parameter_count = sum(leaf.size for leaf in jax.tree.leaves(net))
    accuracies = np.asarray(run.history.validation_accuracy)  # type: ignore[union-attr]
    example_index = int(np.argmax(run.test.data.targets == 3))
    explanation = explain(run.model, np.asarray(run.test.data.inputs)[example_index])
    assert explanation.decision is not None
    input_size, hidden_size, output_size = net.sizes
    return Lesson(
        (
            f"The input layer has {input_size} pixels, the hidden layer {hidden_size} sigmoid neurons and the "
            f"output layer {output_size}, one for each digit: {parameter_count:,} weights and biases.",
            f"Gradient descent on {problem.counts['training']:,} handwritten digits, in batches of ten, takes "
            f"validation accuracy from {accuracies[0]:.1%} after one epoch to {accuracies[-1]:.1%} "
            f"after {len(accuracies)}.",
            f"On {problem.counts['test']:,} held-out test digits, its accuracy is {test_accuracy:.1%}. "
            f"Given a 3, it predicts {explanation.decision.answer}.",
        ),
        {"sizes": net.sizes, "parameters": parameter_count, "test_accuracy": test_accuracy},
        (
            plots.network_diagram(net, names=((), (), range(output_size))),
            plots.learning_curves(run.history),
            *explanation.figures().values(),
        ),
    )


def run_capacity_lesson() -> Lesson:
    """Sweep the hidden layer's size, then overfit a large network on few examples."""
    problem, key = prepare(), jax.random.key(0)
    validation = problem.validation
    result = sweep(
        key,
        problem.training,
        validation=validation,
        hidden=HIDDEN_SIZES,
        seeds=SEED_COUNT,
        epochs=EPOCH_COUNT,
    )
    scores = dict(
        sorted(
            (int(np.ravel(summary.settings["hidden"])[0]), (summary.mean, summary.spread))
            for summary in result.ranking
        )
    )

    x, y = problem.training
    rows = np.random.default_rng(0).choice(len(y), OVERFIT_ROW_COUNT, replace=False)
    (member,) = sweep(
        key,
        (x[rows], y[rows]),
        validation=validation,
        hidden=OVERFIT_HIDDEN_SIZE,
        cost="cross_entropy",
        epochs=150,
    ).members
    validation_costs, metrics = np.asarray(member.history.validation_cost), member.metrics
    title = f"{OVERFIT_HIDDEN_SIZE} hidden neurons overfit {OVERFIT_ROW_COUNT} examples"
    return Lesson(
        (
            f"One call trains {len(result.members)} networks, {SEED_COUNT} seeds of each size. "
            f"Validation accuracy after {EPOCH_COUNT} epochs, ± its standard deviation:",
            *(f"{size:>5} hidden neurons: {mean:.1%} ± {std:.1%}" for size, (mean, std) in scores.items()),
            f"A network that is too large for its data overfits. With {OVERFIT_HIDDEN_SIZE} hidden neurons and "
            f"only {OVERFIT_ROW_COUNT} examples, training accuracy is {metrics.accuracy:.0%} "
            f"but validation accuracy is {metrics.validation_accuracy:.0%}.",
            f"Its validation cross-entropy is lowest at epoch {validation_costs.argmin() + 1} "
            f"({validation_costs.min():.2f}) and rises to {metrics.validation_cost:.2f} by epoch {member.epoch}, "
            f"while its training cross-entropy falls to {metrics.cost:.3f}.",
        ),
        {
            "accuracy_by_hidden": scores,
            "overfitted": metrics._asdict(),
            "lowest_validation_cost": float(validation_costs.min()),
        },
        (plots.score_against(result, "hidden"), plots.learning_curves(member.history, title=title)),
    )
