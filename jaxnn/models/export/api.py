"""`export_onnx`: a model as one ONNX file."""

import os
from importlib.util import find_spec

import jax

from jaxnn._utils.files import PathLike, check_writable, expand_path, write_atomically
from jaxnn.core.network import Committee, Network
from jaxnn.core.perceptron import Perceptron
from jaxnn.errors import InputError
from jaxnn.models.model import Model, as_model
from jaxnn.models.serialization import check_consistency, load

# A protocol buffer holds at most 2 GiB.
MAX_PARAMETER_BYTES = 2 * 10**9


def export_onnx(
    model: Model | Network | Committee | Perceptron | PathLike, path: PathLike, *, overwrite: bool = False
) -> dict[str, str]:
    """Write a model, with its input encoding and its labels, atomically as an ONNX file.

    Args:
        model: A model or its file, or a bare network, committee or perceptron.
        path: The file to write.
        overwrite: Whether to replace an existing file, other than a model file.

    Returns:
        The type, shape and convention of each input of the graph, by name.

    Raises:
        InputError: The `onnx` extra is not installed, `path` exists or is not writable, or a part of `model`
            cannot be expressed in ONNX.
        OSError: The write failed. An existing file is then unchanged.
    """
    if find_spec("onnx") is None:
        raise InputError('Export needs the onnx package. In a clone of jaxnn, run: pip install ".[onnx]"')
    from jaxnn.models.export.builder import describe_inputs
    from jaxnn.models.export.graph import build_onnx_model

    path, sources = expand_path(path), []
    if isinstance(model, str | os.PathLike):
        sources, model = [expand_path(model)], load(model)
    if path.suffix == ".safetensors" or (path.exists() and any(map(path.samefile, sources))):
        raise InputError(f"{path} names a model file. Choose another name, such as model.onnx.")
    model = as_model(model)
    path = check_writable(path, overwrite)
    check_consistency(model, "exported")
    if (size := sum(leaf.nbytes for leaf in jax.tree.leaves(model.members.networks))) > MAX_PARAMETER_BYTES:
        raise InputError(
            f"The parameters take {size:,} bytes, and an ONNX file holds {MAX_PARAMETER_BYTES:,}."
        )
    onnx_model = build_onnx_model(model)
    write_atomically(path, onnx_model.SerializeToString())
    return describe_inputs(onnx_model.graph)
