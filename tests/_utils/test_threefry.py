"""JAX's own generator is the oracle."""

import jax
import numpy as np
import pytest

import jaxnn
from jaxnn._utils.threefry import unroll_key
from jaxnn.training.keys import derive_dropout_key

KEY_DATA = np.vstack([np.random.default_rng(0).integers(2**32, size=(30, 2)), [[0, 0], [2**32 - 1] * 2]])


def assert_same_draws(draw):
    keys = jax.random.wrap_key_data(KEY_DATA.astype(np.uint32))
    actual, expected = jax.vmap(lambda key: (draw(unroll_key(key)), draw(key)))(keys)
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (5, 7)])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_unrolled_key_draws_the_same_bits(dtype, shape):
    with jax.enable_x64(dtype == "uint64"):
        assert_same_draws(lambda key: jax.random.bits(key, shape, dtype))


def test_unrolled_key_derives_the_same_keys():
    assert_same_draws(lambda key: jax.random.key_data(jax.random.split(key, (3, 2))))
    for number in 0, 7, np.uint32(2**32 - 1), np.int32(-2):
        assert_same_draws(lambda key, number=number: jax.random.key_data(jax.random.fold_in(key, number)))


def has_loop(draw):
    return (
        "stablehlo.while"
        in jax.jit(draw).trace(jax.random.key(0)).lower(lowering_platforms=("cpu",)).as_text()
    )


def test_initial_weights_and_dropout_are_drawn_without_loop():
    def draw_mask(key):
        return jax.random.uniform(derive_dropout_key(jax.random.key_data(key), np.int32(1), 2), (8,))

    assert not has_loop(lambda key: jaxnn.init(key, (4, 3))) and not has_loop(draw_mask)


def test_more_values_than_one_counter_word_holds_are_drawn_by_jax():
    assert not has_loop(lambda key: jax.random.bits(unroll_key(key), (2**16, 2**15)))
    assert has_loop(lambda key: jax.random.bits(unroll_key(key), (2**16, 2**16 + 1)))


def test_key_reuse_check_sees_that_init_consumes_its_key():
    with jax.debug_key_reuse(True):
        jaxnn.init(key := jax.random.key(0), (4, 3))
        with pytest.raises(jax.errors.KeyReuseError):
            jaxnn.init(key, (4, 3))


def test_other_generators_keep_their_numbers():
    key = jax.random.key(0, impl="rbg")
    assert jax.random.bits(unroll_key(key)) == jax.random.bits(key)
    with jax.threefry_partitionable(False):
        assert_same_draws(lambda key: jax.random.bits(key, (5,)))


def test_user_functions_get_keys_that_every_sampler_accepts():
    def draw_counts(key, shape):
        return 0.1 * jax.random.poisson(key, 1, shape)

    def add_counts(key, x):
        return x + draw_counts(key, x.shape)

    data, functions = (np.eye(4), np.arange(4)), {"weights": draw_counts, "distort": add_counts}
    result = jaxnn.sweep(jax.random.key(0), data, hidden=3, seeds=1, epochs=1, **functions)
    assert np.isfinite(result.members[0].history.cost).all()
