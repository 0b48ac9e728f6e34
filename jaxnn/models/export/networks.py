"""The forward pass in ONNX: embeddings, layers and a committee's mean."""

from typing import Any

import numpy as np

from jaxnn.core.embedding import CLIP_LIMIT, WAVE_FREQUENCIES, WAVE_PHASES, Embedding
from jaxnn.models.export.builder import GraphBuilder
from jaxnn.models.forward import get_output_dtype
from jaxnn.models.members import Members

_OPERATORS = {
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "relu": "Relu",
    "softmax": "Softmax",
    "linear": "Identity",
}


def add_members(builder: GraphBuilder, members: Members, x: str) -> str:
    """Return the mean output of `members` for the encoded rows `x`."""
    node, dtype = builder.add_node, get_output_dtype(members.networks)
    x, terms = builder.add_cast(x, dtype), []
    for net, count in zip(members.networks, members.counts, strict=True):
        a = _add_embedding(builder, net.embedding, x, dtype) if net.embedding else x
        for index, (layer, activation) in enumerate(zip(net.layers, net.activations, strict=True), 1):
            z = node("Gemm", a, np.asarray(layer.weights, dtype), np.asarray(layer.bias, dtype), transB=1)
            a = _add_activation(builder, activation, z, dtype, is_output=index == len(net.layers))
        terms.append(node("Mul", a, dtype(count)))
    return node("Div", node("Sum", *terms), dtype(len(members.indices)))


def _add_embedding(builder: GraphBuilder, embedding: Embedding, x: str, dtype: Any) -> str:
    """Mirror `embed_inputs`. Networks with the same bin edges share the nodes up to the product with their weights."""
    node = builder.add_node
    outputs = x
    if embedding.columns:
        edges = np.asarray(embedding.edges, dtype)[:, None]
        widths = np.diff(edges)
        slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 0)
        values = node("Unsqueeze", node("Gather", node("Transpose", x), embedding.columns), [2])
        relative = node("Div", values, dtype(CLIP_LIMIT))
        clipped = node("Div", values, node("Sqrt", node("Add", node("Mul", relative, relative), dtype(1))))
        ramps = node("Mul", node("Sub", values, edges[..., :-1] + widths / 2), slopes)
        ramps = node("Clip", ramps, dtype(-0.5), dtype(0.5))
        cycles = node("Add", node("Mul", clipped, WAVE_FREQUENCIES.astype(dtype)), WAVE_PHASES.astype(dtype))
        offsets = node("Sub", cycles, node("Round", cycles))
        waves = node("Mul", offsets, node("Sub", dtype(16), node("Mul", node("Abs", offsets), dtype(32))))
        basis = node("Concat", ramps, waves, axis=2)
        features = node(
            "Transpose", node("MatMul", basis, np.asarray(embedding.weights, dtype)), perm=[1, 0, 2]
        )
        outputs = node("Concat", node("Flatten", features), outputs, axis=1)
    return node("Mul", outputs, np.asarray(embedding.scale, dtype))


def _add_activation(builder: GraphBuilder, activation: Any, z: str, dtype: Any, is_output: bool) -> str:
    node = builder.add_node
    match activation:
        case "sigmoid" if is_output:
            # ONNX Runtime's Sigmoid is accurate to 1e-7 absolutely, which cannot rank smaller outputs.
            return node("Reciprocal", node("Add", node("Exp", node("Neg", z)), dtype(1)))
        case "silu":
            return node("Mul", z, node("Sigmoid", z))
        case "gelu":
            # The tanh approximation, as in JAX, since (1 + tanh u) / 2 = sigmoid(2u). Gelu has no float64 kernel.
            cubic = node("Mul", z, node("Add", node("Mul", node("Mul", z, z), dtype(0.044715)), dtype(1)))
            return node("Mul", z, node("Sigmoid", node("Mul", cubic, dtype(np.sqrt(8 / np.pi)))))
        case "sign" | "step":
            return node(
                "Where", node("Greater", z, dtype(0)), dtype(1), dtype(-1 if activation == "sign" else 0)
            )
    return node(_OPERATORS[activation], z)
