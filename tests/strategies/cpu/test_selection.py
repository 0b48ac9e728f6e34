import jax
import optax
import pytest

from jaxnn import init
from jaxnn.strategies.base import describe_workload
from jaxnn.strategies.cpu.selection import (
    get_compiler_options,
    get_max_chunk_size,
    select_strategy,
    should_score_sequentially,
)
from jaxnn.training.settings import parse_settings
from tests.support.reference import KEY

ADAM = {"optimizer": "adam"}


def make_workload(sizes, batch_size, group_count=1, member_count=1, **settings):
    net = jax.eval_shape(lambda: init(KEY, sizes))
    settings = parse_settings(net, {"batch_size": batch_size, **settings})
    return describe_workload("cpu", net, settings, 60_000, member_count, group_count)


@pytest.mark.parametrize(
    ("sizes", "batch_size", "stack_shape", "settings", "expected"),
    [
        ((784, 30, 10), 10, (1, 1), {}, "native"),
        ((784, 30, 10), 1, (1, 1), {"dropout": 0.1}, "native"),
        ((784, 2000, 10), 10, (4, 8), {}, "native"),
        ((784, 2000, 10), 256, (1, 1), {}, "batch_minor"),
        ((2, 32, 10), 20_001, (1, 1), {}, "batch_minor"),
        ((784, 100, 10), 100, (1, 1), {"train_size": 150}, "batch_minor"),
        ((784, 100, 10), 100, (1, 1), {"train_size": 200}, "native"),
        ((784, 30, 10), 100, (1, 1), {"train_size": 100}, "native"),
        ((784, 10), 1024, (1, 1), {}, "reference"),
        ((784, 1), 1024, (2, 8), ADAM, "reference"),
        ((784, 200, 10), 1024, (1, 1), {}, "batch_minor"),
        ((7, 16, 10), 32, (2, 256), ADAM, "native"),
        ((784, 1), 10, (1, 1), {}, "batch_minor"),
        ((784, 2, 1), 32, (1, 1), ADAM, "native"),
        ((784, 2, 1), 32, (4, 4), ADAM, "batch_minor"),
        ((784, 5, 1), 32, (4, 4), ADAM, "native"),
        ((784, 8, 1), 32, (8, 16), ADAM, "native"),
        ((784, 2, 64, 64, 1), 32, (4, 4), ADAM, "native"),
        ((10, 1), 16, (1, 16), {}, "native"),
        ((784, 4000, 4000, 10), 10, (1, 1), ADAM, "native"),
        ((784, 256, 128, 10), 200, (1, 1), ADAM, "native"),
        ((7, 16, 200), 32, (1, 1), {}, "batch_minor"),
        ((7, 16, 10), 32, (1, 1), {"optimizer": optax.lars}, "batch_minor"),
        ((7, 16, 10), 57, (1, 1), {"optimizer": optax.lars}, "reference"),
        ((784, 30, 10), 10, (4, 8), {"bfloat16": True}, "reference"),
    ],
)
def test_select_strategy_returns_applicable_strategy_for_shape(
    sizes, batch_size, stack_shape, settings, expected
):
    workload = make_workload(sizes, batch_size, *stack_shape, **settings)
    strategy = select_strategy(workload)
    assert (strategy.name, strategy.is_applicable(workload)) == (expected, True)


@pytest.mark.parametrize(
    ("sizes", "batch_size", "member_count", "expected"),
    [((784, 30, 10), 10, 1, False), ((784, 512, 10), 128, 1, True), ((784, 512, 10), 128, 2, False)],
)
def test_get_compiler_options_divides_loops_only_for_one_large_network(
    sizes, batch_size, member_count, expected
):
    options = get_compiler_options(make_workload(sizes, batch_size, member_count=member_count))
    assert ("xla_disable_hlo_passes" not in options) == expected


@pytest.mark.parametrize(
    ("sizes", "batch_size", "expected"),
    [
        ((784, 64, 10), 100, False),
        ((7, 16, 200), 32, False),
        ((784, 2000, 10), 200, True),
    ],
)
def test_get_compiler_options_selects_eigen_for_large_products(sizes, batch_size, expected):
    options = get_compiler_options(make_workload(sizes, batch_size))
    assert (options.get("xla_cpu_experimental_ynn_fusion_type") == "") == expected


def test_get_max_chunk_size_separates_only_large_members():
    assert get_max_chunk_size(make_workload((784, 100, 10), 10, 8, 2)) == 1
    assert get_max_chunk_size(make_workload((7, 16, 10), 10, 8, 2)) >= 16
    assert get_max_chunk_size(make_workload((32, 128, 128, 10), 128, 8, 2, **ADAM)) >= 8


@pytest.mark.parametrize(
    ("sizes", "row_count", "expected"),
    [((16, 32, 10), 6000, True), ((2, 4, 2), 4, False), ((190, 10, 2), 20_000, False)],
)
def test_should_score_sequentially_needs_enough_rows_and_neurons(sizes, row_count, expected):
    assert should_score_sequentially(make_workload(sizes, 32, 8, 2), row_count) == expected
