"""`jaxnn export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxnn.cli.options import Json, ModelFile
from jaxnn.cli.output import print_json, print_stdout, print_table


def export(
    model: ModelFile,
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="The ONNX file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing ONNX file.")] = False,
    json: Json = False,
) -> None:
    """Write a model as an ONNX file, with its input encoding and its labels."""
    import jaxnn

    inputs = jaxnn.export_onnx(model, out, overwrite=overwrite)
    if json:
        print_json({"file": str(out), "inputs": inputs})
    else:
        print_stdout(f"Wrote {out}", "bold")
        print_table(("input", "value"), inputs.items())
