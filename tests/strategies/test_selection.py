import re
from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxnn import InputError, epoch, fit, plain_step, start
from jaxnn.strategies.base import REFERENCE, describe_workload
from jaxnn.strategies.selection import get_compiler_options, select_strategy
from jaxnn.training.settings import parse_settings
from tests.support import reference
from tests.support.reference import DATA, KEY, assert_close, make_network


def make_workload(platform, member_count=1, **settings):
    net = jax.eval_shape(lambda: make_network(sizes=(784, 30, 10)))
    return describe_workload(platform, net, parse_settings(net, settings), 60_000, member_count)


@pytest.mark.parametrize(
    "settings", [{"cost": max}, {"update": max}, {"step": plain_step}, {"bfloat16": True}]
)
@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("member_count", [1, 1024])
def test_select_strategy_with_custom_step_returns_reference(platform, member_count, settings):
    assert select_strategy(make_workload(platform, member_count, **settings)) is REFERENCE


def test_select_strategy_on_tpu_returns_reference_with_default_compiler_options():
    assert select_strategy(make_workload("cpu")) is not REFERENCE
    assert select_strategy(make_workload("tpu", 64)) is REFERENCE
    assert get_compiler_options(make_workload("tpu")) == {}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "fast"}, "unknown. Choose from reference"),
        ({"strategy": "batch_minor", "cost": max}, "does not apply"),
    ],
)
def test_fit_raises_input_error_for_unusable_strategy(settings, message):
    with pytest.raises(InputError, match=message):
        fit(KEY, make_network(), DATA, **settings)


def test_get_compiler_options_omits_flags_that_user_sets(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    first, *others = get_compiler_options(make_workload("cpu"))
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to= --{first}=1")
    assert list(get_compiler_options(make_workload("cpu"))) == others


@pytest.mark.parametrize(("platform", "backend"), [("cuda", "gpu"), ("tpu", "tpu")])
@pytest.mark.parametrize(
    "settings",
    [
        {"step": plain_step},
        {"optimizer": "lion", "dropout": 0.1, "distort": True, "patience": 2, "metric": "roc_auc"},
    ],
    ids=["plain", "everything"],
)
def test_epoch_lowers_for_accelerator_without_cpu_code(platform, backend, settings, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    data = (jax.ShapeDtypeStruct((95, 784), np.float32), jax.ShapeDtypeStruct((95,), np.int32))
    net = jax.eval_shape(lambda: make_network(sizes=(784, 30, 10)))

    def run_one_epoch(key, net, data):
        state, metrics = epoch(start(key, net, **settings), data, data)
        return state.network.layers[0].weights, metrics.cost

    module = jax.export.export(jax.jit(run_one_epoch), platforms=[platform])(KEY, net, data).mlir_module()
    assert set(re.findall(r"strategy_(\w+)", module)) <= {"reference"}
    assert "stablehlo.while" in module
    assert not re.search("callback|xla_cpu|optimization_barrier", module)


def make_data(row_count, input_size, seed=0):
    random = np.random.default_rng(seed)
    x = random.random((row_count, input_size), np.float32) * (
        random.random((row_count, input_size)) < 80 / input_size
    )
    return x, random.integers(0, 3, row_count), random.integers(0, 4, row_count)


SMALL, WIDE, NARROW = (784, 30, 3), (784, 260, 3), (20, 7, 3)


@pytest.mark.parametrize(
    ("sizes", "row_count", "batch_size"),
    [
        (SMALL, 101, 1),
        ((784, 16), 50, 32),
        (WIDE, 3, 10),
        (WIDE, 170, 10),
        (NARROW, 50, 3),
    ],
)
def test_fit_with_selected_strategy_equals_numpy_loop(sizes, row_count, batch_size):
    net, (x, y, _) = make_network(sizes=sizes), make_data(row_count, sizes[0])
    trained, history = fit(KEY, net, (x, y), learning_rate=0.2, batch_size=batch_size, epochs=2)
    assert_close(
        (trained, history.cost, history.accuracy), reference.train_with_numpy(net, x, y, 0.2, 2, batch_size)
    )


@pytest.mark.parametrize(
    ("sizes", "member_count", "has_own_rows"), [(SMALL, 9, False), (SMALL, 2, False), (NARROW, 2, True)]
)
def test_fit_under_vmap_equals_numpy_loop(sizes, member_count, has_own_rows):
    nets = [make_network(seed, sizes) for seed in range(member_count)]
    rates, decays = np.linspace(0.5, 2, member_count), np.linspace(0.02, 0, member_count)
    datasets = [make_data(93, sizes[0], seed * has_own_rows) for seed in range(member_count)]

    def run_fit(net, rate, decay, data):
        trained, history = fit(KEY, net, data, learning_rate=rate, weight_decay=decay, epochs=3)
        return trained, history.cost, history.accuracy

    stack, stacked_data = (jax.tree.map(lambda *leaves: np.stack(leaves), *each) for each in (nets, datasets))
    run_mapped = jax.jit(jax.vmap(run_fit, (0, 0, 0, 0 if has_own_rows else None)))
    actual = jax.device_get(run_mapped(stack, rates, decays, stacked_data if has_own_rows else datasets[0]))
    for index, (x, y, weights) in enumerate(datasets):
        expected = reference.train_with_numpy(
            nets[index], x, y, rates[index], 3, decay=decays[index], weights=weights
        )
        assert_close(jax.tree.map(lambda leaf, index=index: leaf[index], actual), expected)


@pytest.mark.parametrize("settings", [{}, {"train_size": 12}])
def test_fit_under_vmap_over_seeds_equals_lone_fits(settings):
    def run_fit(seed):
        return fit(KEY, make_network(), DATA, seed=seed, epochs=2, **settings)[0].layers[0].weights

    assert_close(jax.vmap(run_fit)(np.array([0, 1, 8])), [run_fit(seed) for seed in (0, 1, 8)])


def test_fit_under_vmap_isolates_diverged_member_in_shared_products():
    net, (x, y, _) = make_network(sizes=SMALL, activation="linear", output="linear"), make_data(93, 784)
    rates = np.array([0.01] * 7 + [1e30], np.float32)
    nets, histories = jax.vmap(lambda rate: fit(KEY, net, (x, y), learning_rate=rate, epochs=2))(rates)
    assert histories.diverged_at.tolist() == [0] * 7 + [1]
    expected, _ = fit(KEY, net, (x, y), learning_rate=0.01, epochs=2, strategy="reference")
    assert_close(jax.tree.map(lambda leaf: leaf[6], nets), expected)


def test_fit_under_vmap_accepts_tracer_captured_by_schedule():
    nets = jax.vmap(lambda rate: fit(KEY, make_network(), DATA, schedule=lambda _: rate, epochs=2)[0])(
        np.linspace(0.5, 2, 8)
    )
    assert_close(
        jax.tree.map(lambda leaf: leaf[-1], nets),
        reference.train_with_numpy(make_network(), *DATA, 2.0, 2)[0],
    )


def test_fit_under_empty_vmap_returns_empty_history():
    run_mapped = jax.vmap(lambda rate: fit(KEY, make_network(), DATA, learning_rate=rate, epochs=2)[1].cost)
    assert jax.eval_shape(run_mapped, np.ones(0)).shape == (0, 2)


def test_fit_accepts_list_of_layers():
    net = make_network()
    trained, _ = fit(KEY, replace(net, layers=list(net.layers)), DATA, epochs=2)
    assert_close(trained, reference.train_with_numpy(net, *DATA, 3.0, 2)[0])


def test_fit_in_float16_on_large_inputs_does_not_overflow():
    net, (x, y, _) = make_network(sizes=NARROW), make_data(45, 20)
    half_precision = jax.tree.map(lambda leaf: leaf.astype(np.float16), net)
    _, history = fit(KEY, half_precision, (200 * x, y), learning_rate=1e-6, batch_size=2, epochs=1)
    assert_close(history.cost, reference.train_with_numpy(net, 200 * x, y, 1e-6, 1, 2)[1], 0.01)


def differentiate_vmap(function):
    return jax.grad(lambda point: jax.vmap(function)(jax.lax.broadcast(point, (8,))).mean())


@pytest.mark.parametrize(("sizes", "differentiate"), [(SMALL, jax.jacfwd), (NARROW, differentiate_vmap)])
def test_fit_derivative_equals_finite_differences(sizes, differentiate):
    net, (x, y, _) = make_network(sizes=sizes), make_data(93, sizes[0])

    def compute_last_cost(numbers):
        return fit(KEY, net, (x, y), learning_rate=numbers[0], weight_decay=numbers[1], epochs=2)[1].cost[-1]

    def compute_expected(rate, decay):
        return reference.train_with_numpy(net, x, y, rate, 2, decay=decay)[1][-1]

    point = np.array([0.2, 0.01])
    expected = [
        (compute_expected(*point + h) - compute_expected(*point - h)) / 2e-6 for h in 1e-6 * np.eye(2)
    ]
    assert jax.jit(differentiate(compute_last_cost))(point).tolist() == pytest.approx(expected, rel=2e-3)
