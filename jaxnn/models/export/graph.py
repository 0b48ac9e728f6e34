"""The graph of a model: its encoders, its networks and its decoding."""

import numpy as np
import onnx

from jaxnn._utils.files import format_json
from jaxnn._utils.formatting import quote_value
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler
from jaxnn.errors import InputError
from jaxnn.models.export.builder import GraphBuilder
from jaxnn.models.export.inputs import add_inputs
from jaxnn.models.export.networks import add_members
from jaxnn.models.model import Model

OUTPUT_NAMES = ("predictions", "probabilities")


def build_onnx_model(model: Model) -> onnx.ModelProto:
    """Express `model` in ONNX.

    Raises:
        InputError: The encoder or a column's name cannot be expressed.
    """
    column_names = [column.name for column in model.input_schema.columns]
    for name in set(column_names) & {"", *OUTPUT_NAMES[: 1 + model.has_probabilities]}:
        raise InputError(
            f"Column {quote_value(name)} cannot be an ONNX input, since that name is empty or an output's. "
            "Rename the column, and train again."
        )
    builder = GraphBuilder(column_names)
    outputs = builder.add_cast(add_members(builder, model.members, add_inputs(builder, model)), np.float64)
    if isinstance(model.targets, LabelEncoder):
        _add_classes(builder, model, model.targets, outputs)
    elif isinstance(model.targets, TargetScaler):
        _add_quantities(builder, model.targets, outputs)
    else:
        builder.add_output("predictions", outputs, np.float64, [model.output_size])
    metadata = {"target_name": model.target_name, "labels": model.labels, "threshold": model.threshold}
    return builder.build_model({key: format_json(value) for key, value in metadata.items()})


def _add_classes(builder: GraphBuilder, model: Model, targets: LabelEncoder, outputs: str) -> None:
    """Mirror `Model.decode`."""
    node = builder.add_node
    if model.has_probabilities:
        scores = (
            node("Concat", node("Sub", 1.0, outputs), outputs, axis=1) if model.output_size == 1 else outputs
        )
        scores = node("Add", scores, np.finfo(np.float64).tiny)
        probabilities = node("Div", scores, node("ReduceSum", scores, [1]))
    if model.has_probabilities and model.threshold is not None:
        indices = node("Greater", node("Gather", probabilities, 1, axis=1), float(model.threshold))
    elif model.output_size == 1:
        midpoint = 0.0 if model.output_activation in ("sign", "tanh") else 0.5
        indices = node("Greater", node("Gather", outputs, 0, axis=1), midpoint)
    else:
        indices = node("ArgMax", outputs, axis=1, keepdims=0)
    labels = targets.decode(np.arange(targets.width))
    if labels.dtype.kind not in "bif":
        labels = np.array([str(label) for label in targets.labels], object)
    builder.add_output(
        "predictions", node("Gather", labels, builder.add_cast(indices, np.int64)), labels.dtype, []
    )
    if model.has_probabilities:
        builder.add_output("probabilities", probabilities, np.float64, [targets.width])


def _add_quantities(builder: GraphBuilder, targets: TargetScaler, outputs: str) -> None:
    """Mirror `TargetScaler.decode`."""
    scale, mean = np.array([targets.scale, targets.mean], np.float64)
    values = builder.add_node("Add", builder.add_node("Mul", outputs, scale), mean)
    if targets.width == 1:
        builder.add_output("predictions", builder.add_node("Gather", values, 0, axis=1), np.float64, [])
    else:
        builder.add_output("predictions", values, np.float64, [targets.width])
