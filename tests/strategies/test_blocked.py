"""Blocked SGD on inputs whose Gram matrix would overflow."""

from dataclasses import replace

import jax
import numpy as np

from jaxnn.strategies.base import REFERENCE
from jaxnn.strategies.gpu.blocked_stack import BLOCKED_STACK
from jaxnn.training.data import TrainingData
from tests.support.strategies import LABELS, ROW_COUNT, X, assert_equals_reference, make_groups, run_groups


def test_blocked_with_huge_rows_among_ordinary_ones_equals_reference():
    scales = np.resize(np.float32([1, 1e20, 1, 1, 1e35]), ROW_COUNT)[:, None]
    assert_equals_reference(BLOCKED_STACK, make_groups(learning_rate=0.5), TrainingData(X * scales, LABELS))


def test_blocked_learns_from_huge_rows_as_reference_does():
    """The weights and the rate are as small as the inputs are large, so no neuron saturates."""
    groups = make_groups((5, 3), learning_rate=2e-38)
    groups = replace(groups, network=jax.tree.map(lambda leaf: 1e-19 * leaf, groups.network))
    data = TrainingData(2e19 * X, LABELS)
    actual, expected = (
        run_groups(each, groups, data)[0].layers[0].weights * 1e19 for each in (BLOCKED_STACK, REFERENCE)
    )
    assert np.abs(expected - groups.network.layers[0].weights * 1e19).max() > 0.1
    np.testing.assert_allclose(actual, expected, rtol=1e-3)
