"""The graph's inputs, and the encoders that convert them to the network's inputs."""

from typing import Any

import numpy as np

from jaxnn.data.encoding.encoders import NumericEncoder, PixelEncoder
from jaxnn.data.encoding.features import CYCLE_DAYS, CategoricalFeature, NumericFeature
from jaxnn.data.encoding.scaling import Scaling
from jaxnn.data.encoding.table_encoder import TableEncoder
from jaxnn.data.schema import MAX_MAGNITUDE
from jaxnn.errors import InputError
from jaxnn.models.export.builder import GraphBuilder
from jaxnn.models.export.categories import add_one_hot
from jaxnn.models.model import Model

# A float32 tensor, and the index among the network's inputs of each of its columns.
type Block = tuple[str, Any]

_CONVENTIONS = {
    "number": "a number",
    "date": "a date, as days since 1970-01-01 00:00",
    "time": "a time, as a fraction of a day",
}
# The limit that `Scaling.apply` sets, in standard deviations, on the distance beyond an outlier fence.
_MAX_EXCESS = 1e6


def add_inputs(builder: GraphBuilder, model: Model) -> str:
    """Declare the inputs of `model`, and return them encoded, with shape (rows, input_size)."""
    match model.encoding:
        case None:
            return builder.add_input("inputs", np.float64, [model.input_size], "the network's inputs")
        case PixelEncoder(shape, is_normalized):
            description = "pixels from 0 to 255" + ", normalized as in MNIST" * is_normalized
            pixels = builder.add_cast(builder.add_input("inputs", np.uint8, shape, description), np.float32)
            return builder.add_node("Div", builder.add_node("Flatten", pixels), np.float32(255))
        case NumericEncoder(scaling, indicator_columns):
            x = builder.add_input("inputs", np.float64, [len(scaling.mean)], "numbers; NaN if missing")
            slices = list(model.encoding.get_column_slices().values())
            return _merge_blocks(builder, _add_numbers(builder, x, scaling, slices, indicator_columns))
        case TableEncoder():
            return _merge_blocks(builder, _add_table(builder, model.encoding))
    raise InputError(f"The input encoder {type(model.encoding).__name__} cannot be expressed in ONNX.")


def _add_table(builder: GraphBuilder, encoder: TableEncoder) -> list[Block]:
    blocks: list[Block] = []
    numeric_features, slices = [], encoder.get_column_slices()
    for feature in encoder.input_features:
        columns = slices[feature.name]
        if isinstance(feature, CategoricalFeature):
            text = builder.add_input(feature.name, object, [1], 'a category; "" if missing')
            blocks.append((add_one_hot(builder, feature, text), range(columns.start, columns.stop)))
            continue
        kind, unit = feature.value_format.kind, feature.value_format.unit
        builder.add_input(
            feature.name, np.float64, [1], f"{_CONVENTIONS[kind]}{unit and f' in {unit}'}; NaN if missing"
        )
        numeric_features.append(feature)
        if feature.cycles:
            blocks += _add_cycles(builder, feature, columns.start + 1)
    if numeric_features:
        # One set of nodes serves all numeric columns, which keeps the graph of a wide table small.
        names = [feature.name for feature in numeric_features]
        scaling = Scaling(*np.hstack([feature.scaling for feature in numeric_features]))
        indicators = tuple(i for i, feature in enumerate(numeric_features) if feature.has_missing_indicator)
        x = builder.add_node("Concat", *names, axis=1)
        blocks += _add_numbers(builder, x, scaling, [slices[name] for name in names], indicators)
    return blocks


def _add_numbers(
    builder: GraphBuilder, x: str, scaling: Scaling, slices: list[slice], indicator_columns: tuple[int, ...]
) -> list[Block]:
    """Compute `Scaling.apply`, which is first in each column's slice, and the indicators, which are last."""
    node = builder.add_node
    is_present = _add_presence_mask(builder, x)
    x = node("Where", is_present, x, scaling.mean)
    clipped = node("Min", node("Max", x, scaling.low), scaling.high)
    excess = node("Div", node("Sub", x, clipped), scaling.scale)
    logarithm = node("Log", node("Add", node("Min", node("Abs", excess), _MAX_EXCESS), 1.0))
    z = node("Div", node("Sub", clipped, scaling.mean), scaling.scale)
    z = node("Add", z, node("Mul", node("Sign", excess), logarithm))
    blocks = [(builder.add_cast(z, np.float32), [columns.start for columns in slices])]
    if indicator_columns:
        is_missing = node("Gather", node("Not", is_present), indicator_columns, axis=1)
        blocks.append(
            (builder.add_cast(is_missing, np.float32), [slices[i].stop - 1 for i in indicator_columns])
        )
    return blocks


def _add_cycles(builder: GraphBuilder, feature: NumericFeature, start: int) -> list[Block]:
    """Compute the sine and the cosine of each cycle, which alternate from the network's input `start`."""
    node = builder.add_node
    is_present = _add_presence_mask(builder, feature.name)
    turns = node("Div", feature.name, [CYCLE_DAYS[cycle] for cycle in feature.cycles])
    angles = builder.add_cast(node("Mul", node("Mod", turns, 1.0, fmod=1), 2 * np.pi), np.float32)
    indices = start + 2 * np.arange(len(feature.cycles))
    return [
        (node("Where", is_present, node(operator, angles), np.float32(0)), indices + offset)
        for offset, operator in enumerate(("Sin", "Cos"))
    ]


def _add_presence_mask(builder: GraphBuilder, x: str) -> str:
    """Mark the values that are neither NaN nor, like an infinity, too large to be valid."""
    return builder.add_node("LessOrEqual", builder.add_node("Abs", x), float(MAX_MAGNITUDE))


def _merge_blocks(builder: GraphBuilder, blocks: list[Block]) -> str:
    values, indices = zip(*blocks, strict=True)
    order = np.argsort(np.concatenate(indices))
    return builder.add_node("Gather", builder.add_node("Concat", *values, axis=1), order, axis=1)
