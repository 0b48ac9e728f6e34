"""The values that a network's first layer reads. With or without an embedding, each depends on one input."""

import jax
import numpy as np

from jaxnn.core.embedding import embed_inputs
from jaxnn.core.network import Network

_embed_inputs_jitted = jax.jit(embed_inputs)


def compute_layer_inputs(net: Network, x: np.ndarray) -> np.ndarray:
    """Return the first layer's inputs for the encoded rows `x`."""
    return np.asarray(_embed_inputs_jitted(net.embedding, x)) if net.embedding else x


def get_source_indices(net: Network) -> np.ndarray:
    """Return, for each input of the first layer, the index of the network input that it depends on."""
    indices = np.arange(net.input_size)
    if not (embedding := net.embedding):
        return indices
    return np.concatenate([np.repeat(np.array(embedding.columns, int), embedding.weights.shape[-1]), indices])


def compute_direct_weights(net: Network) -> np.ndarray:
    """Return the first layer's weights on the inputs themselves, without those on an embedding's features."""
    weights = np.asarray(net.layers[0].weights)
    return (weights * np.asarray(net.embedding.scale))[:, -net.input_size :] if net.embedding else weights
