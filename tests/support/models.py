"""Models with known outputs, built without training."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

import jaxnn
from jaxnn.data.encoding.encoders import NumericEncoder
from jaxnn.data.encoding.scaling import Scaling


def build_identity_model(targets, activation="linear", size=1):
    """Return a model whose outputs are `activation` of its `size` input columns."""
    layer = jaxnn.Layer(np.eye(size, dtype=np.float32), np.zeros(size, np.float32))
    scaling = Scaling(*np.repeat([[0.0], [1.0], [-1e9], [1e9]], size, axis=1))
    return jaxnn.Model(jaxnn.Network((layer,), (activation,)), NumericEncoder(scaling), targets)


def build_random_network(sizes, activation="relu", output="linear", seed=0, dtype=np.float32):
    """Return a network with random weights and biases. Unlike `init`, this compiles nothing."""
    random = np.random.default_rng(seed)
    layers = tuple(
        jaxnn.Layer(random.normal(0, n**-0.5, (m, n)).astype(dtype), random.normal(0, 0.3, m).astype(dtype))
        for n, m in pairwise(sizes)
    )
    return jaxnn.Network(layers, (activation,) * (len(layers) - 1) + (output,))


def build_embedded_network(sizes, columns, output="linear", seed=0):
    """Return a silu network whose `columns` have a random embedding, with one bin of no width."""
    random = np.random.default_rng(seed)
    edges = np.sort(random.normal(size=(len(columns), 5)))[:, [0, 1, 1, 2, 3, 4]]
    weights = random.normal(size=(len(columns), 13, 2)) * np.repeat([1, 0.1], [5, 8])[:, None]
    arrays = edges, weights, random.normal(size=2 * len(columns) + sizes[0])
    embedding = jaxnn.Embedding(*(array.astype(np.float32) for array in arrays), columns)
    net = build_random_network((embedding.output_size, *sizes[1:]), "silu", output, seed)
    return replace(net, embedding=embedding)
