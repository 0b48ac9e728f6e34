"""Running an exported model in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

from jaxnn.models.export.graph import build_onnx_model


def run_onnx(model, inputs):
    """Return the outputs, by name, of the checked graph of `model`."""
    onnx_model = build_onnx_model(model)
    onnx.checker.check_model(onnx_model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def to_onnx_columns(table):
    """Convert lists of strings or numbers to arrays of shape (rows, 1)."""
    return {
        name: np.array(values, object if isinstance(values[0], str) else float)[:, None]
        for name, values in table.items()
    }
