"""Adam with a learning rate for each part of a network, after RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024)."""

from dataclasses import replace
from typing import Any

import optax
from jax.typing import ArrayLike

from jaxnn.core.network import Layer, Network

REFERENCE_FAN_IN = 64
"""The weights of a hidden layer with this many inputs learn at `learning_rate` itself."""

_BIAS_RATE, _OUTPUT_RATE = 8.0, 0.5


def layerwise_adam(
    learning_rate: ArrayLike,
    b1: Any = 0.9,
    b2: Any = 0.95,
    eps: Any = 1e-5,
    embedding_rate: ArrayLike = 1.2,
    embedding_decay: ArrayLike = 0.0,
    scale_rate: ArrayLike = 48.0,
    scale_decay: ArrayLike = 0.0,
) -> optax.GradientTransformation:
    """Create Adam with a rate proportional to 1 / √fan_in for weights, so that one rate suits any width.

    `embedding_rate` and `scale_rate` are factors on `learning_rate` for an embedding's weights and scale, and
    each `decay` is their decoupled weight decay.
    """

    def scale_layer(update: Layer, rate: float) -> Layer:
        weight_rate = rate * (REFERENCE_FAN_IN / update.weights.shape[-1]) ** 0.5
        return Layer(weight_rate * update.weights, _BIAS_RATE * update.bias)

    def scale_parts(updates: Any, net: Any) -> Network:
        rates = (*(1.0,) * (len(updates.layers) - 1), _OUTPUT_RATE)
        embedding = updates.embedding and replace(
            updates.embedding,
            weights=embedding_rate * (updates.embedding.weights + embedding_decay * net.embedding.weights),
            scale=scale_rate * (updates.embedding.scale + scale_decay * net.embedding.scale),
        )
        return replace(updates, layers=tuple(map(scale_layer, updates.layers, rates)), embedding=embedding)

    return optax.chain(
        optax.scale_by_adam(b1, b2, eps),
        optax.stateless(scale_parts),
        optax.scale_by_learning_rate(learning_rate),
    )
