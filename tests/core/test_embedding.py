from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

import jaxnn
from jaxnn import InputError
from jaxnn.core.embedding import embed_inputs
from jaxnn.core.parameters import flatten_parameters, unflatten_parameters

KEY = jax.random.key(0)


def make_rows(seed, row_count=60):
    """Return a binary, a continuous, a constant and a three-valued column."""
    random = np.random.default_rng(seed)
    columns = random.integers(0, 2, row_count), random.normal(size=row_count), np.ones(row_count)
    return np.column_stack([*columns, random.integers(-1, 2, row_count)]).astype(np.float32)


def make_random_embedding(x, seed):
    embedding, random = jaxnn.create_embedding(x, 8, 2), np.random.default_rng(seed)
    weights, scale = (random.normal(size=a.shape).astype("f") for a in (embedding.weights, embedding.scale))
    return replace(embedding, weights=weights, scale=scale)


@pytest.mark.parametrize("seed", range(3))
def test_features_equal_linear_interpolation_plus_waves(seed):
    embedding = make_random_embedding(make_rows(seed), seed)
    x = 3 * np.random.default_rng(seed).normal(size=(50, 4)).astype(np.float32)
    features, clipped = [], x / np.sqrt(1 + x**2 / 9)
    for column, edges, weights in zip(embedding.columns, embedding.edges, embedding.weights, strict=True):
        cycles = np.outer(clipped[:, column], [0.2, 0.2, 0.4, 0.4, 0.8, 0.8, 1.6, 1.6]) + [0, 0.25] * 4
        offsets = cycles % 0.5
        waves = np.where(cycles % 1 < 0.5, 32, -32) * offsets * (0.5 - offsets)
        assert np.abs(waves - 2 * np.sin(2 * np.pi * cycles)).max() < 0.12
        for increments, wave_weights in zip(weights[:8][np.diff(edges) > 0].T, weights[8:].T, strict=True):
            knots = np.pad(increments.cumsum(), (1, 0)) - increments.sum() / 2
            features.append(np.interp(x[:, column], np.unique(edges), knots) + waves @ wave_weights)
    expected = np.column_stack([*features, x]) * embedding.scale
    assert embedding.columns == (1, 3)
    np.testing.assert_allclose(embed_inputs(embedding, x), expected, atol=2e-4)
    np.testing.assert_allclose(embed_inputs(embedding, x[0]), expected[0], atol=2e-4)


@pytest.mark.parametrize("columns", [[0, 2], [0, 1, 2, 3]])
def test_flat_parameters_round_trip(columns):
    x = make_rows(0)[:, columns]
    net = jaxnn.init(KEY, (len(columns), 5, 2), embedding=make_random_embedding(x, 0))
    restored = unflatten_parameters(
        flatten_parameters(net, "{layer}.{name}"), "{layer}.{name}", net.activations
    )
    assert restored.sizes == (len(columns), 5, 2)
    np.testing.assert_array_equal(jaxnn.apply(restored, x), jaxnn.apply(net, x))


def test_sweep_equals_fit_and_weight_decay_keeps_the_edges(tmp_path):
    x = make_rows(0)
    data, embedding = (x, (np.sin(5 * x[:, 1]) > 0).astype(int)), jaxnn.create_embedding(x, 8)
    settings = {
        "optimizer": optax.adamw,
        "options": {"weight_decay": 0.5},
        "learning_rate": 0.02,
        "epochs": 5,
    }
    net, _ = jaxnn.fit(KEY, jaxnn.init(KEY, (4, 6, 2), embedding=embedding), data, **settings)
    jaxnn.sweep(KEY, data, hidden=6, embedding=embedding, seeds=2, out=tmp_path / "sweep", **settings)
    member = jaxnn.load_sweep(tmp_path / "sweep").members[0]
    np.testing.assert_array_equal(net.embedding.edges, embedding.edges)
    assert np.abs(net.embedding.weights).max() > 0.01
    np.testing.assert_allclose(jaxnn.apply(member.network, x), jaxnn.apply(net, x), atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxnn.create_embedding([1.0, 2.0]), "flat rows"),
        (lambda: jaxnn.create_embedding([[np.nan]]), "NaN"),
        (lambda: jaxnn.create_embedding([[1.0]], bin_count=0), "bin_count"),
        (lambda: jaxnn.init(KEY, (4, 2), embedding=True), "create_embedding"),
        (lambda: jaxnn.init(KEY, (3, 2), embedding=jaxnn.create_embedding(make_rows(0))), "4 inputs, not 3"),
    ],
)
def test_invalid_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
