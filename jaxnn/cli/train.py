"""`jaxnn train`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from jaxnn.cli import train_reports as reports
from jaxnn.cli.options import Figures, parse_options, with_shared_options
from jaxnn.cli.output import print_stderr, reserve_figures, show_progress, write_figures
from jaxnn.cli.prediction_columns import build_prediction_columns, split_outputs
from jaxnn.cli.setup import initialize_distributed, load_problem, print_run_header
from jaxnn.errors import InputError

if TYPE_CHECKING:
    from jaxnn import Progress, Run


@with_shared_options
def train(
    out: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Save the model here. An interrupted run resumes when repeated."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing files.")] = False,
    bags: Annotated[
        int | None,
        Option(metavar="K", help="A committee with a network for each of K folds; 1 for one plain network."),
    ] = None,
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Improve a table's committee for this long.")
    ] = None,
    out_of_fold: Annotated[
        Path | None, Option(metavar="FILE", help="Write a committee's out-of-fold predictions as CSV.")
    ] = None,
    figures: Figures = None,
    quiet: Annotated[
        bool, Option("--quiet", "-q", help="Print only the scores, notes and warnings.")
    ] = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Print each epoch's metrics.")] = False,
    **options: Any,
) -> None:
    """Train one model, and score it on the test rows."""
    import jaxnn
    from jaxnn._utils.files import check_writable, expand_path
    from jaxnn.recipes.committee_choice import is_bagged

    start_time, options = (
        time.monotonic(),
        parse_options(options | {"bags": bags, "time_budget": time_budget}),
    )
    recipe, json, is_primary = options.pop("recipe"), options.pop("json"), initialize_distributed(options)
    paths = [path and expand_path(path) for path in (out, out_of_fold)]
    if paths[0] and paths[1] and paths[0].resolve() == paths[1].resolve():
        raise InputError("--out and --out-of-fold name the same file. Choose another name for one.")
    if is_primary:
        reserve_figures(figures, "learning_curves", "confusion_matrix", "worst_mistakes")
        for path in filter(None, paths):
            check_writable(path, overwrite, [options.get(name) for name in ("data", "test", "validation")])
    options["out_of_fold"] = is_bagged(recipe, options)
    problem = load_problem(options)

    from jaxnn.recipes.planning import plan_training
    from jaxnn.workflows.train import run_plan, select_single_values

    plan = plan_training(problem, recipe, select_single_values(options))
    is_committee, is_quiet = plan.recipe.fold_count > 1, quiet or json or not is_primary
    if out_of_fold and not is_committee:
        raise InputError(
            "--out-of-fold needs a committee, and this run trains one network. Pass --bags 2 or more."
        )
    if is_primary:
        print_run_header(plan.problem, recipe, reports.list_shown_settings(plan), is_quiet)
    with show_progress("Training", quiet=is_quiet) as update_progress:

        def report_progress(progress: Progress) -> None:
            update_progress(progress)
            if verbose and not (is_quiet or is_committee):
                reports.print_epochs(plan, progress.metrics, progress.first_epoch)

        run = run_plan(plan, start_time, paths[0], overwrite, report_progress)
    if not is_primary:
        return
    if paths[1]:
        _write_out_of_fold(run, paths[1])
    for note in (*(run.test.prediction.notes if run.test else ()), *(f"Warning: {w}." for w in run.warnings)):
        print_stderr(note)
    if not is_quiet:
        if verbose and is_committee:
            reports.print_epochs(plan, run.history)
        reports.print_training_summary(run)
    (reports.print_json_report if json else reports.print_scores)(plan.problem, run, out)
    if figures:
        curves = jaxnn.plots.learning_curves(run.history, run.model.labels)
        test_figures = jaxnn.plots.evaluation_figures(run.test) if run.test else {}
        write_figures(figures, {"learning_curves": curves, **test_figures})


def _write_out_of_fold(run: Run, path: Path) -> None:
    from jaxnn._utils.csv_output import format_csv
    from jaxnn._utils.files import write_atomically

    assert run.out_of_fold and run.out_of_fold_indices is not None
    columns = [
        ("index", run.out_of_fold_indices.tolist()),
        *split_outputs("target", run.out_of_fold.data.targets),
        *build_prediction_columns(run.model, run.out_of_fold.prediction, is_csv=True),
    ]
    header, values = zip(*columns, strict=True)
    write_atomically(path, format_csv(header, zip(*values, strict=True)).encode())
