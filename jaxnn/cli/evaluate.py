"""`jaxnn evaluate`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from jaxnn.cli.options import Data, Figures, Json, ModelFile, Target, with_reading_options
from jaxnn.cli.output import (
    format_metrics,
    print_json,
    print_stderr,
    print_stdout,
    print_table,
    reserve_figures,
    write_figures,
)

if TYPE_CHECKING:
    from jaxnn.models.evaluation import Evaluation

_MAX_CONFUSION_COLUMNS = 30


@with_reading_options
def evaluate(
    model: ModelFile,
    data: Data = None,
    target: Target = None,
    all_rows: Annotated[bool, Option("--all-rows", help="Score every row, training rows included.")] = False,
    sample_weight: Annotated[
        str | None, Option(metavar="COLUMN", help="Weight the rows by this column; by default the model's.")
    ] = None,
    figures: Figures = None,
    json: Json = False,
    **read_options: Any,
) -> None:
    """Score a model on held-out rows.

    These are the data's test split if it has one; on the model's training data, the rows that training held
    out; and otherwise every row.
    """
    import jaxnn

    reserve_figures(figures, "confusion_matrix", "worst_mistakes")
    evaluation = jaxnn.evaluate(
        jaxnn.load(model), data, target=target, all_rows=all_rows, sample_weight=sample_weight, **read_options
    )
    if figures:
        write_figures(figures, jaxnn.plots.evaluation_figures(evaluation))
    notes = (*evaluation.data.notes, *evaluation.prediction.notes)
    for note in notes:
        print_stderr(note)
    if json:
        report = evaluation.figures | {"rows": len(evaluation.data), "notes": notes}
        if evaluation.labels:
            report |= {name: getattr(evaluation, name) for name in ("labels", "classes", "confusion")}
        print_json(report)
    else:
        _print_evaluation(evaluation)


def _print_evaluation(evaluation: Evaluation) -> None:
    data, labels = evaluation.data, [str(label) for label in evaluation.labels]
    print_stdout(f"{data.name}, {len(data):,} rows: {format_metrics(evaluation.figures)}", "bold")
    if evaluation.confusion is None:
        return
    class_rows = ((row | {"label": str(row["label"])}).values() for row in evaluation.classes)
    print_table(("class", "examples", "precision", "recall", "F1"), map(tuple, class_rows), "Classes")
    if len(labels) > _MAX_CONFUSION_COLUMNS:
        print_stdout("The confusion matrix is too wide to show; --json and --figures give it.")
        return
    rows = ((label, *counts) for label, counts in zip(labels, evaluation.confusion.tolist(), strict=True))
    print_table(("true", *labels), rows, "Confusion matrix: true classes in rows, predicted in columns")
