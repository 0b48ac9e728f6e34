"""Inputs, optimizers and output layers that the cases of `test_equivalence.py` do not reach."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn.strategies.cpu.batch_minor import BATCH_MINOR
from jaxnn.strategies.cpu.native import NATIVE
from jaxnn.training.data import TrainingData
from tests.support.strategies import LABELS, ROW_COUNT, X, assert_equals_reference, make_groups


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.chain(optax.clip_by_global_norm(0.1), optax.adafactor(0.1, min_dim_size_to_factor=2)),
        optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(3)),
    ],
    ids=["factored", "line_search"],
)
def test_batch_minor_with_optimizer_that_is_not_elementwise_equals_reference(optimizer):
    assert_equals_reference(BATCH_MINOR, make_groups(optimizer=optimizer), TrainingData(X, LABELS))


def center_rows(z):
    return jnp.tanh(z - z.mean(axis=0, keepdims=True))


@pytest.mark.parametrize(
    ("strategy", "arguments", "y"),
    [
        (BATCH_MINOR, {"sizes": (5, 4, 1), "cost": "cross_entropy"}, np.float32(LABELS == 0)[:, None]),
        (NATIVE, {"sizes": (5, 4, 1), "cost": "cross_entropy"}, np.float32(LABELS == 0)[:, None]),
        (NATIVE, {"sizes": (5, 4, 18), "activation": jax.nn.elu, "output": "softmax"}, 8 * LABELS),
        (NATIVE, {"activation": "relu", "output": "softmax", "cost": "cross_entropy"}, np.abs(X[:, :3])),
        (BATCH_MINOR, {"sizes": (5, 4, 14), "activation": center_rows, "output": "softmax"}, 6 * LABELS),
        (BATCH_MINOR, {"activation": "relu", "output": "softmax", "cost": "cross_entropy"}, np.abs(X[:, :3])),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_strategy_with_unusual_layers_equals_reference(strategy, arguments, y):
    assert_equals_reference(strategy, make_groups(**arguments, learning_rate=0.1), TrainingData(X, y))


def test_native_groups_with_own_rows_equal_reference():
    indices = np.random.default_rng(0).integers(0, ROW_COUNT, (3, 10), np.int32)
    data = TrainingData(X, np.stack([LABELS, 2 - LABELS, LABELS[::-1]]), None, indices)
    assert_equals_reference(NATIVE, make_groups(shape=(3, 2), dropout=0.3), data)
