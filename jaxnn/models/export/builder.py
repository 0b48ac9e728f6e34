"""A builder of ONNX graphs, in which a value is its name."""

import hashlib
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# The first operator set with RegexFullMatch, and the file format version that it requires.
OPSET_VERSION, IR_VERSION = 20, 9


class GraphBuilder:
    """Collects the inputs, nodes and outputs of one graph. Equal constants or nodes are stored once."""

    def __init__(self, reserved_names: Sequence[str] = ()) -> None:
        self.graph = onnx.GraphProto(name="jaxnn")
        reserved = set(reserved_names)
        self._unused_names = (name for index in count() if (name := f"_{index}") not in reserved)
        self._name_by_digest: dict[bytes, str] = {}

    def add_input(self, name: str, dtype: Any, row_shape: Sequence[int], description: str) -> str:
        """Declare an input with any number of rows."""
        self.graph.input.append(_describe_value(name, dtype, row_shape, description))
        return name

    def add_output(self, name: str, value: str, dtype: Any, row_shape: Sequence[int]) -> None:
        """Declare `value` as the output `name`."""
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(_describe_value(name, dtype, row_shape))

    def add_constant(self, value: Any) -> str:
        """Store an array. A Python float becomes float64, and an int becomes int64."""
        tensor = numpy_helper.from_array(np.asarray(value))
        tensor.name, is_new = self._get_name(tensor)
        if is_new:
            self.graph.initializer.append(tensor)
        return tensor.name

    def add_node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Apply `operator`, and return its result. An operand that is not a name is a constant."""
        names = [operand if isinstance(operand, str) else self.add_constant(operand) for operand in operands]
        node = helper.make_node(operator, names, [], **attributes)
        result, is_new = self._get_name(node)
        if is_new:
            node.output.append(result)
            self.graph.node.append(node)
        return result

    def add_cast(self, value: str, dtype: Any) -> str:
        """Convert `value` to the NumPy `dtype`."""
        return self.add_node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def build_model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        """Wrap the graph as a model, with `metadata` as its properties."""
        opset = helper.make_opsetid("", OPSET_VERSION)
        model = helper.make_model(
            self.graph, producer_name="jaxnn", ir_version=IR_VERSION, opset_imports=[opset]
        )
        helper.set_model_props(model, metadata)
        return model

    def _get_name(self, definition: onnx.TensorProto | onnx.NodeProto) -> tuple[str, bool]:
        """Return the name of the value with this definition, and whether the value is new."""
        digest = hashlib.sha256(definition.SerializeToString()).digest()
        if is_new := digest not in self._name_by_digest:
            self._name_by_digest[digest] = next(self._unused_names)
        return self._name_by_digest[digest], is_new


def describe_inputs(graph: onnx.GraphProto) -> dict[str, str]:
    """Return the type, shape and convention of each input, by name."""

    def describe_input(value: onnx.ValueInfoProto) -> str:
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = ", ".join(axis.dim_param or str(axis.dim_value) for axis in value.type.tensor_type.shape.dim)
        return f"{'string' if dtype.kind == 'O' else dtype} ({shape}): {value.doc_string}"

    return {value.name: describe_input(value) for value in graph.input}


def _describe_value(
    name: str, dtype: Any, row_shape: Sequence[int], description: str = ""
) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, ["rows", *row_shape], description)
