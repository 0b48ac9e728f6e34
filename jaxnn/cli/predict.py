"""`jaxnn predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jaxnn.cli.options import Json, ModelFile, parse_column_names, with_reading_options
from jaxnn.cli.output import escape_control_characters, print_json, print_stderr, print_table
from jaxnn.cli.prediction_columns import build_prediction_columns, split_outputs
from jaxnn.errors import InputError


@with_reading_options
def predict(
    model: ModelFile,
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Tables, .npz files, pictures, or directories of pictures."),
    ],
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Copy these columns to the output.")
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="COVERAGE", help="For regression, add intervals with this coverage, such as 0.9."),
    ] = None,
    csv: Annotated[bool, Option("--csv", help="Print CSV, with every class's probability.")] = False,
    json: Json = False,
    **read_options: Any,
) -> None:
    """Print one prediction for each row or picture, in order."""
    from jaxnn._utils.csv_output import format_csv
    from jaxnn.models.intervals import build_interval, select_half_width
    from jaxnn.models.prediction import predict_files
    from jaxnn.models.serialization import load

    if csv and json:
        raise InputError("Choose --csv or --json, not both.")
    loaded_model = load(model)
    half_width = None if interval is None else select_half_width(loaded_model.residuals, interval)
    prediction, kept_columns = predict_files(
        loaded_model, files, parse_column_names(keep or []), **read_options
    )
    bounds = {}
    if half_width is not None:
        bounds["low"], bounds["high"] = build_interval(prediction.values, half_width)
    for note in prediction.notes:
        print_stderr(note)
    if json:
        print_json(
            {"predictions": prediction.values, "probabilities": prediction.probabilities}
            | (bounds and bounds | {"coverage": interval})
            | {"labels": loaded_model.labels, "kept": kept_columns, "notes": prediction.notes}
        )
        return
    result_columns = build_prediction_columns(loaded_model, prediction, csv)
    for name, values in bounds.items():
        result_columns += split_outputs(name, values)
    header, columns = zip(*kept_columns.items(), *result_columns, strict=True)
    rows = zip(*columns, strict=True)
    if not csv:
        print_table(header, rows)
    elif sys.stdout.isatty():
        print(*map(escape_control_characters, format_csv(header, rows).split("\r\n")), sep="\n", end="")
    else:
        # A file name that is not UTF-8 is escaped as in the other formats, so that the CSV stays valid UTF-8.
        sys.stdout.buffer.write(format_csv(header, rows).encode(errors="backslashreplace"))
