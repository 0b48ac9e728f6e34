"""What `jaxnn train` prints: each epoch, a summary, or JSON."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxnn.cli.output import format_cell, format_metrics, print_json, print_stdout, print_table
from jaxnn.cli.setup import describe_problem

if TYPE_CHECKING:
    from jaxnn import Problem, Run
    from jaxnn.recipes.planning import Plan

# A longer run prints every tenth epoch, or every hundredth.
_MAX_EPOCH_LINES = 150
_COMMITTEE_SETTINGS = ("hidden", "activation", "learning_rate", "batch_size", "epochs", "weight_decay")


def list_shown_settings(plan: Plan) -> dict[str, Any]:
    """Return the settings for the header: all of a single network's, and the main ones of a committee's."""
    settings = plan.settings[0]
    if plan.recipe.fold_count == 1:
        return settings
    shown = {name: settings.get(name) for name in (*_COMMITTEE_SETTINGS, "class_weight")} | dict(
        plan.overrides
    )
    return {"bags": plan.recipe.fold_count, **shown, "time_budget": plan.time_budget}


def print_epochs(plan: Plan, metrics: Any, first_epoch: int = 1) -> None:
    """Print a row for each epoch in the `metrics` of one run, after a header if they are its first."""
    epoch_count, is_classifier = _count_epochs(plan), plan.problem.task == "classification"
    interval = 1 if epoch_count <= _MAX_EPOCH_LINES else 10 ** len(str(epoch_count // _MAX_EPOCH_LINES))
    columns = {"cost": metrics.cost} | ({"accuracy": metrics.accuracy} if is_classifier else {})
    if plan.problem.validation or plan.recipe.fold_count > 1:
        columns["validation cost"] = metrics.validation_cost
        columns |= (
            {"validation accuracy": metrics.validation_accuracy}
            if is_classifier
            else {"validation score": metrics.score}
        )
    if first_epoch == 1:
        print_stdout()
        print_stdout("epoch" + "".join(f"  {name:>8}" for name in columns), "dim")
    rows = zip(*(values.ravel().tolist() for values in columns.values()), strict=True)
    for epoch, row in enumerate(rows, first_epoch):
        if not math.isnan(row[0]) and (epoch % interval == 0 or epoch in (1, epoch_count)):
            cells = (
                format_cell(value, name.endswith("accuracy")).rjust(max(len(name), 8))
                for name, value in zip(columns, row, strict=True)
            )
            print_stdout(f"{epoch:5}  {'  '.join(cells)}")


def print_training_summary(run: Run) -> None:
    """Print how training ended."""
    from jaxnn.perceptron import Report

    history = run.history
    if isinstance(history, Report):
        mistakes = history.mistakes.reshape(len(history.mistakes), -1).sum(axis=1)[: history.epochs.max()]
        print_table(("epoch", "mistakes"), enumerate(mistakes.tolist(), 1), "Learning")
        converged, update_count = history.converged, history.updates.sum()
        print_stdout(f"{converged.sum()} of {converged.size} units converged; {update_count} updates.")
    elif run.model.settings["patience"] and not run.out_of_fold:
        print_stdout(f"Restored the weights of the best epoch, {history.best_epoch}.")
    print_stdout()


def print_scores(problem: Problem, run: Run, out: Path | None) -> None:
    """Print the scores on held-out rows, and what was saved."""
    from jaxnn.models.scores import PRIMARY_METRICS

    if run.out_of_fold:
        print_stdout(f"Out-of-fold {format_metrics(run.out_of_fold.figures)}")
    if problem.validation:
        print_stdout(f"Validation {format_metrics({PRIMARY_METRICS[problem.task]: run.validation})}")
    if run.model.threshold is not None and run.model.labels:
        print_stdout(f"Predicts {run.model.labels[1]!r} above a probability of {run.model.threshold:.4g}.")
    if run.test:
        print_stdout(f"Test {format_metrics(run.test.figures)}", "bold")
    if out:
        print_stdout(f"Saved {run.model.network} to {out}")


def print_json_report(problem: Problem, run: Run, out: Path | None) -> None:
    """Print the scores, the history, the settings and the summary of the data as one JSON object."""
    from jaxnn.models.scores import PRIMARY_METRICS

    metric, evaluations = PRIMARY_METRICS[problem.task], {"test": run.test, "out_of_fold": run.out_of_fold}
    print_json(
        {"sizes": run.model.networks[0].sizes, f"validation_{metric}": run.validation, f"test_{metric}": None}
        | {f"{split}_{n}": v for split, each in evaluations.items() if each for n, v in each.figures.items()}
        | {"network_count": len(run.model.networks), "threshold": run.model.threshold}
        | {"history": run.history._asdict(), "settings": run.model.settings, "warnings": run.warnings}
        | {"model": out and str(out), **describe_problem(problem)}
    )


def _count_epochs(plan: Plan) -> int:
    settings = plan.settings[0]
    if "steps" not in settings:
        return settings["epochs"]
    row_count = settings.get("train_size", plan.problem.counts["training"])
    return math.ceil(settings["steps"] / math.ceil(row_count / settings["batch_size"]))
