"""Every strategy computes the reference epoch's arithmetic in another order, so every result must agree."""

from functools import cache

import jax
import numpy as np
import pytest

from jaxnn import create_embedding, init
from jaxnn.fitting.host_loop import iterate_epochs
from jaxnn.strategies import selection
from jaxnn.strategies.base import describe_workload
from jaxnn.training.data import validate_training_data
from jaxnn.training.keys import get_key_data
from jaxnn.training.settings import parse_settings
from jaxnn.training.state import initialize_state
from tests.support.reference import KEY, assert_close

# Each case has a network, its settings, and the shape of its stack: (groups, members in each).
CASES = {
    "tiny_batch_without_hidden_layer": ({"sizes": (20, 3)}, {"batch_size": 1}, (1, 2)),
    "deep_weighted_groups": (
        {"sizes": (144, 11, 9, 3), "activation": "tanh", "output": "softmax"},
        {
            "cost": "cross_entropy",
            "schedule": "one_cycle",
            "batch_size": 7,
            "weight_decay": 0.1,
            "distort": True,
        },
        (2, 8),
    ),
    "sampled_rows_with_budget": (
        {"sizes": (20, 7, 3), "activation": "silu"},
        {"train_size": 50, "bootstrap": True, "label_noise": 0.2, "steps": 8},
        (3, 1),
    ),
    "dropout": ({"sizes": (20, 7, 3), "activation": "relu"}, {"dropout": 0.2, "batch_size": 32}, (1, 2)),
    "embedding": (
        {
            "sizes": (5, 7, 3),
            "activation": "silu",
            "embedding": create_embedding(np.tri(9, 5).cumsum(0) / 9, 4),
        },
        {"optimizer": "layerwise_adam", "learning_rate": 0.01, "weight_decay": 0.1, "batch_size": 16},
        (1, 2),
    ),
    "adam_regression": (
        {"sizes": (20, 12, 8, 3), "activation": "gelu", "output": "linear"},
        {
            "optimizer": "adam",
            "learning_rate": 0.01,
            "weight_decay": 0.1,
            "schedule": "cosine",
            "batch_size": 40,
        },
        (2, 4),
    ),
}
ROW_COUNT = 93


def make_stack(case, strategy_name):
    """Build a case's members, each with its own weights, seed and learning rate, and their data."""
    architecture, arguments, (group_count, group_size) = CASES[case]
    net, random = jax.eval_shape(lambda: init(KEY, **architecture)), np.random.default_rng(0)
    arguments = {"learning_rate": 0.2, **({} if "steps" in arguments else {"epochs": 2}), **arguments}
    settings = []
    for index in range(group_count * group_size):
        group_index, position = divmod(index, group_size)
        numbers = {
            "seed": group_index + 8 * position,
            "learning_rate": arguments["learning_rate"] / (1 + index / 8),
        }
        settings.append(parse_settings(net, arguments | numbers | {"strategy": strategy_name}))
    x = random.random((ROW_COUNT, net.input_size)) * (random.random((ROW_COUNT, net.input_size)) < 0.5)
    y = x[:, :3] if "regression" in case else random.integers(0, 3, ROW_COUNT)
    weights = random.integers(0, 4, ROW_COUNT) if "weighted" in case else None
    networks = jax.tree.map(
        lambda leaf: 0.3 * random.standard_normal((len(settings), *leaf.shape), np.float32), net
    )
    stacked_settings = jax.tree.map(lambda *leaves: np.stack(leaves), *settings)
    return networks, stacked_settings, net, (x, y, weights)


def get_workload(case):
    _, settings, net, _ = make_stack(case, None)
    return describe_workload(jax.default_backend(), net, settings, ROW_COUNT, *reversed(CASES[case][2]))


@cache
def run_case(case, strategy_name):
    networks, settings, net, data = make_stack(case, strategy_name)
    members = jax.vmap(initialize_state, (None, 0, 0))(get_key_data(KEY), networks, settings)
    ((members, log),) = iterate_epochs(
        members, validate_training_data(net, data), None, 2, group_size=CASES[case][2][1]
    )
    metrics, _ = log.fetch()
    return members.network, members.optimizer_state, metrics.cost, np.nan_to_num(metrics.accuracy, nan=-1)


PAIRS = [
    (name, case)
    for case, workload in {case: get_workload(case) for case in CASES}.items()
    for name, strategy in selection.STRATEGIES.items()
    if name != "reference" and strategy.is_applicable(workload)
]


@pytest.mark.parametrize(("name", "case"), PAIRS)
def test_strategy_runs_when_named_and_equals_reference(name, case, monkeypatch):
    expected, strategy, calls = run_case(case, "reference"), selection.STRATEGIES[name], []

    def record_call(*arguments):
        calls.append(name)
        return strategy.run_epoch(*arguments)

    monkeypatch.setitem(selection.STRATEGIES, name, strategy._replace(run_epoch=record_call))
    assert_close(run_case(case, name), expected)
    assert set(calls) == {name}


def test_cases_cover_every_strategy_of_this_platform():
    rules = {"cpu": selection.cpu, "gpu": selection.gpu}[jax.default_backend()]
    assert {strategy.name for strategy in rules.STRATEGIES} <= {name for name, _ in PAIRS}
