"""Stacks of members, to compare a strategy with the reference epoch."""

from dataclasses import replace

import jax
import numpy as np

from jaxnn import init, start
from jaxnn.strategies.base import REFERENCE
from jaxnn.strategies.mapping import map_leading_axis
from tests.support.reference import KEY, assert_close

ROW_COUNT = 21
X = np.random.default_rng(0).standard_normal((ROW_COUNT, 5), np.float32)
LABELS = np.arange(ROW_COUNT, dtype=np.int32) % 3


def make_groups(
    sizes=(5, 4, 3), shape=(1, 2), activation="sigmoid", output="sigmoid", embedding=None, **settings
):
    """Stack members with their own weights; each group has its own batch order."""
    random, net = (
        np.random.default_rng(1),
        jax.eval_shape(lambda: init(KEY, sizes, activation=activation, output=output, embedding=embedding)),
    )
    state = start(
        KEY, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), net), **{"batch_size": 4} | settings
    )
    groups = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (*shape, *leaf.shape)), state)
    keys = groups.counters.key + np.arange(shape[0], dtype=np.uint32)[:, None, None]
    networks = jax.tree.map(lambda leaf: random.standard_normal(leaf.shape, leaf.dtype), groups.network)
    return replace(groups, network=networks, counters=groups.counters._replace(key=keys))


def run_groups(strategy, groups, data):
    trained, metrics = jax.jit(map_leading_axis(strategy.run_epoch, (0, data.get_group_axes())))(groups, data)
    return trained.network, trained.optimizer_state, metrics


def assert_equals_reference(strategy, groups, data, tolerance=1e-4):
    expected = run_groups(REFERENCE, groups, data)
    assert_close(run_groups(strategy, groups, data), expected, tolerance)
