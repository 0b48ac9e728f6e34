import jax
import numpy as np
import pytest

import jaxnn
from jaxnn.training.layerwise_adam import REFERENCE_FAN_IN, layerwise_adam

ADAM_OPTIONS = {"b1": 0.8, "b2": 0.9, "eps": 0.01}


def compute_adam_direction(gradients, b1, b2, eps):
    """Return Adam's update for a learning rate of 1, after the sequence of `gradients`."""
    first = second = 0
    for gradient in gradients:
        first, second = b1 * first + (1 - b1) * gradient, b2 * second + (1 - b2) * gradient**2
    return -first / (1 - b1 ** len(gradients)) / (np.sqrt(second / (1 - b2 ** len(gradients))) + eps)


@pytest.mark.parametrize("has_embedding", [False, True])
def test_layerwise_adam_equals_numpy_adam_with_a_rate_for_each_part(has_embedding):
    random = np.random.default_rng(0)
    embedding = jaxnn.create_embedding(random.normal(size=(20, 3)), 4) if has_embedding else None
    template = jaxnn.init(jax.random.key(0), (3, 5, 7, 2), embedding=embedding)
    net, *gradients = (
        jax.tree.map(lambda leaf: random.normal(size=leaf.shape).astype("f"), template) for _ in range(4)
    )
    optimizer = layerwise_adam(
        0.1, **ADAM_OPTIONS, embedding_rate=3, embedding_decay=0.2, scale_rate=5, scale_decay=0.4
    )
    state, compute_updates = optimizer.init(net), jax.jit(optimizer.update)
    for gradient in gradients:
        updates, state = compute_updates(gradient, state, net)
    expected = jax.tree.map(lambda *leaves: 0.1 * compute_adam_direction(leaves, **ADAM_OPTIONS), *gradients)

    def get_rate(actual, direction):
        np.testing.assert_allclose(actual / direction, rate := np.mean(actual / direction), rtol=1e-3)
        return rate

    pairs = list(zip(updates.layers, expected.layers, strict=True))
    *hidden_rates, output_rate = (get_rate(actual.weights, layer.weights) for actual, layer in pairs)
    fan_ins = np.array([layer.weights.shape[-1] for layer in net.layers[:-1]])
    np.testing.assert_allclose(hidden_rates, np.sqrt(REFERENCE_FAN_IN / fan_ins), rtol=1e-3)
    assert min(output_rate, *(get_rate(actual.bias, layer.bias) for actual, layer in pairs)) > 0
    for name, rate, decay in (("weights", 3, 0.2), ("scale", 5, 0.4)) if has_embedding else ():
        actual, direction, value = (getattr(each.embedding, name) for each in (updates, expected, net))
        np.testing.assert_allclose(actual, rate * (direction - 0.1 * decay * value), atol=1e-5)
