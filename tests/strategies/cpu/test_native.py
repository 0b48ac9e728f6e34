"""The generated kernel on other shapes, vector widths, dtypes and optimizers, and where it must not be used."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn import Layer, create_embedding, fit, init, sweep
from jaxnn.errors import InputError
from jaxnn.strategies.base import describe_workload
from jaxnn.strategies.cpu import native
from jaxnn.strategies.cpu.kernel import runtime
from jaxnn.strategies.cpu.kernel.builder import Registers
from jaxnn.strategies.cpu.native import NATIVE
from jaxnn.training.data import TrainingData
from jaxnn.training.settings import parse_settings
from tests.support import reference
from tests.support.reference import DATA, KEY, assert_close, flatten_leaves, make_network
from tests.support.strategies import LABELS, X, assert_equals_reference, make_groups, run_groups

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the kernel runs on a CPU")


def use_registers(monkeypatch, registers):
    """LLVM splits a vector that this CPU lacks, so any width runs here."""
    for module in (runtime, native):
        monkeypatch.setattr(module, "get_registers", lambda: registers)


def is_applicable(net, **settings):
    return NATIVE.is_applicable(describe_workload("cpu", net, parse_settings(net, settings), 100))


def use_sparse_products(monkeypatch):
    monkeypatch.setattr(native, "MIN_SPARSE_PRODUCT_SHAPE", (1, 1, 1))


@pytest.mark.parametrize("seed", range(12))
def test_fit_on_random_shape_and_sparsity_equals_numpy_loop(seed, monkeypatch):
    use_registers(monkeypatch, [Registers(32, 16), Registers(64, 32)][seed % 2])
    if seed >= 6:
        use_sparse_products(monkeypatch)
    random = np.random.default_rng(seed)
    sizes = (
        int(random.integers(50, 200)),
        *random.integers(1, 70, seed % 3).tolist(),
        int(random.integers(2, 12)),
    )
    batch_size, decay = int(random.integers(1, 20)), [None, 0.1][seed // 3 % 2]
    # The density differs from row to row, and some rows are all zeros.
    x = random.normal(size=(41, sizes[0])) * (
        random.random((41, sizes[0])) < random.uniform(-0.1, 0.2, (41, 1))
    )
    y, net = random.integers(0, sizes[-1], 41), make_network(sizes=sizes)
    settings = {"learning_rate": 0.5, "batch_size": batch_size, "weight_decay": decay, "epochs": 2}
    trained, history = fit(KEY, net, (x, y), strategy="native", **settings)
    expected = reference.train_with_numpy(net, x, y, 0.5, 2, batch_size, decay or 0)
    assert_close((trained, history.cost, history.accuracy), expected)


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.chain(optax.clip(0.05), optax.nadamw(optax.cosine_decay_schedule(0.1, 5))),
        optax.chain(optax.scale_by_sign(), optax.trace(0.5), optax.adagrad(0.1)),
    ],
    ids=["clipped_and_scheduled", "chained"],
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_optimizer_updates_weights_of_zero_columns_as_reference_does(optimizer, is_sparse, monkeypatch):
    if is_sparse:
        use_sparse_products(monkeypatch)
    random = np.random.default_rng(0)
    x = random.random((len(X), 70), np.float32) * (random.random((len(X), 70)) < 0.1)
    groups = make_groups((70, 4, 3), activation="silu", optimizer=optimizer)
    assert_equals_reference(NATIVE, groups, TrainingData(x, LABELS))


def test_optimizer_with_integer_and_staircase_schedules_equals_reference():
    optimizer = optax.chain(
        optax.adam(optax.warmup_cosine_decay_schedule(0.01, 0.1, 2, 5)),
        optax.scale_by_schedule(optax.piecewise_constant_schedule(1.0, {3: 0.5})),
        optax.scale_by_schedule(optax.exponential_decay(1.0, 2, 0.5, staircase=True)),
    )
    assert_equals_reference(NATIVE, make_groups(optimizer=optimizer), TrainingData(X, LABELS))


@pytest.mark.parametrize(
    ("column_count", "feature_count", "registers"),
    [(9, 1, Registers(32, 16)), (16, 3, Registers(32, 16)), (19, 5, Registers(64, 32))],
)
def test_embedding_of_several_vectors_equals_reference(column_count, feature_count, registers, monkeypatch):
    use_registers(monkeypatch, registers)
    x = np.random.default_rng(0).normal(size=(len(LABELS), column_count)).astype(np.float32)
    embedding = create_embedding(x, 3, feature_count)
    groups = make_groups((column_count, 17, 3), activation="tanh", embedding=embedding, momentum=0.5)
    assert_equals_reference(NATIVE, groups, TrainingData(x, LABELS))


@pytest.mark.parametrize("feature_count", [0, 2])
def test_float64_with_embedding_equals_reference_to_its_precision(feature_count):
    with jax.enable_x64():
        x = X.astype(np.float64)
        arguments = {"activation": "gelu", "output": "softmax", "cost": "cross_entropy", "optimizer": "adam"}
        groups = make_groups(
            embedding=create_embedding(x, 3, feature_count, excluded=[1]), batch_size=6, **arguments
        )
        assert_equals_reference(NATIVE, groups, TrainingData(x, LABELS), tolerance=1e-10)


def test_float64_with_sparse_products_equals_reference_to_its_precision(monkeypatch):
    use_sparse_products(monkeypatch)
    with jax.enable_x64():
        data = TrainingData(np.maximum(X, 0, dtype=np.float64), LABELS)
        assert_equals_reference(NATIVE, make_groups(batch_size=6, momentum=0.5), data, tolerance=1e-10)


def test_blocks_of_dropout_equal_reference(monkeypatch):
    monkeypatch.setattr(native, "MAX_BLOCK_VALUES", 100)  # 7 steps as two blocks of 4
    groups = make_groups(dropout=0.3, batch_size=3, schedule="cosine", epochs=1)
    assert_equals_reference(NATIVE, groups, TrainingData(X, LABELS))


def test_padded_targets_of_one_call_stay_within_block_limit(monkeypatch):
    call_kernel, sizes = native.call_kernel, []

    def record_call(*arguments):
        sizes.append(arguments[4].targets.size)
        return call_kernel(*arguments)

    monkeypatch.setattr(native, "call_kernel", record_call)
    monkeypatch.setattr(native, "MAX_BLOCK_VALUES", 200)
    data = TrainingData(X, np.eye(3, dtype=np.float32)[LABELS])
    assert_equals_reference(NATIVE, make_groups(batch_size=1), data)
    assert max(sizes) <= 200 + data.y.size


def assert_fit_equals_reference(net, data, **settings):
    actual, expected = (
        fit(KEY, net, data, epochs=2, strategy=name, **settings)[0] for name in ("native", "reference")
    )
    assert_close(actual, expected)


@pytest.mark.parametrize(
    "distort",
    [
        lambda key, x: x + jax.random.normal(key, x.shape, jnp.float64),
        lambda key, x: x > 0,
        lambda key, x: jax.pure_callback(np.negative, jax.ShapeDtypeStruct(x.shape, x.dtype), x),
    ],
    ids=["float64", "bool", "callback_without_vmap_rule"],
)
def test_custom_distort_with_dropout_equals_reference(distort):
    net = make_network(sizes=(5, 4, 3))
    with jax.enable_x64():
        assert_fit_equals_reference(net, (X, LABELS), distort=distort, dropout=0.2, batch_size=3)


@pytest.mark.parametrize("distort", [lambda key, x: x[:, :3], lambda key, x: x[:3]], ids=["columns", "rows"])
def test_distort_that_changes_batch_shape_is_rejected(distort):
    with pytest.raises(InputError, match=r"distort must return a batch of shape \(10, 5\)"):
        fit(KEY, make_network(sizes=(5, 4, 3)), (X, LABELS), distort=distort)


def test_new_compilation_reads_current_state_of_activation_and_optimizer():
    config = {}

    def apply_leaky_relu(z):
        return jnp.where(z > 0, z, config["slope"] * z)

    def create_optimizer(learning_rate):
        return optax.sgd(config["rate_factor"] * learning_rate)

    net = replace(make_network(sizes=(5, 4, 3)), activations=(apply_leaky_relu, "sigmoid"))
    config.update(slope=0.1, rate_factor=1)
    fit(KEY, net, (X, LABELS), epochs=2, optimizer=create_optimizer, learning_rate=0.5, strategy="native")
    config.update(slope=0.9, rate_factor=2)
    assert_fit_equals_reference(net, (X[1:], LABELS[1:]), optimizer=create_optimizer, learning_rate=0.5)


@pytest.mark.optimized  # LLVM fuses multiplications and additions, which can change the rounding
def test_member_has_same_bits_alone_and_in_stack():
    x = np.random.default_rng(0).normal(size=(112, 16)).astype(np.float32)
    data, settings = (x, x[:, 0] > 0), {"hidden": 8, "epochs": 5, "batch_size": 16, "schedule": "one_cycle"}
    alone, stacked = (sweep(KEY, data, seeds=seeds, **settings).members[0] for seeds in ([0], [0, 8, 16, 24]))
    assert np.array_equal(flatten_leaves(alone.network), flatten_leaves(stacked.network))


def test_member_is_unaffected_by_nan_in_previous_member():
    groups, data = make_groups(optimizer="adam"), TrainingData(X, LABELS)
    nan_networks = jax.tree.map(
        lambda leaf: np.stack([leaf[:, 0] * np.nan, leaf[:, 1]], axis=1), groups.network
    )
    results = [run_groups(NATIVE, each, data) for each in (groups, replace(groups, network=nan_networks))]
    expected, actual = (flatten_leaves(jax.tree.map(lambda leaf: leaf[:, 1], each)) for each in results)
    np.testing.assert_array_equal(actual, expected)
    assert np.isnan(results[1][2].cost[0, 0])


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        *[
            (name, True)
            for name in ("adam", "adamw", "adagrad", "lion", "nadam", "rmsprop", "layerwise_adam")
        ],
        *[
            (factory, True)
            for factory in (optax.adabelief, optax.amsgrad, optax.radam, optax.rprop, optax.yogi)
        ],
        *[(factory, False) for factory in (optax.adafactor, optax.lamb, optax.novograd)],
        (optax.chain(optax.clip_by_global_norm(1), optax.sgd(0.1)), False),
        (optax.polyak_sgd(), False),
        (optax.flatten(optax.adam(0.1)), False),
        (optax.stateless(lambda grads, _: replace(grads, layers=grads.layers[::-1])), False),
    ],
)
def test_native_applies_only_to_elementwise_optimizer(optimizer, expected):
    assert is_applicable(jax.eval_shape(lambda: init(KEY, (3, 3, 3))), optimizer=optimizer) == expected


def test_native_does_not_apply_to_network_with_unusual_arrays():
    net = make_network()
    first, (weights, bias) = net.layers
    assert is_applicable(net)
    for layer in (
        Layer(weights, bias[:1]),
        Layer(weights[:, 1:], bias),
        Layer(weights, bias.astype(jnp.float16)),
    ):
        assert not is_applicable(replace(net, layers=(first, layer)))


def test_fit_under_jit_calls_kernel_unless_exported():
    run_fit = jax.jit(lambda net: fit(KEY, net, DATA, epochs=2)[0].layers[0].weights)
    net, expected = make_network(), reference.train_with_numpy(make_network(), *DATA, 3.0, 2)[0][0][0]
    exported = jax.export.export(run_fit)(net)
    assert "@jaxnn_" in run_fit.lower(net).as_text()
    assert "@jaxnn_" not in exported.mlir_module()
    assert_close((run_fit(net), exported.call(net)), (expected, expected))
