"""Translated functions run as machine code, against NumPy and SciPy in higher precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from jaxnn.strategies.cpu.kernel.expressions import emit_expressions
from jaxnn.strategies.cpu.kernel.formulas import trace_elementwise
from jaxnn.strategies.cpu.kernel.runtime import call_kernel
from jaxnn.strategies.cpu.kernel.translation import TranslationError

SIZE = 4096
FUNCTIONS = {
    jnp.exp: np.exp,
    jnp.expm1: np.expm1,
    jnp.log: np.log,
    jnp.log1p: np.log1p,
    jnp.tanh: np.tanh,
    jax.nn.sigmoid: expit,
    jax.nn.relu: lambda x: np.maximum(x, 0),
    jax.lax.rsqrt: lambda x: 1 / np.sqrt(x),
    jnp.sign: np.sign,
    jnp.round: np.round,
}


def emit_map(builder, formulas, results, x):
    for index in builder.iterate(0, SIZE, builder.width):
        for row, formula in enumerate(formulas):
            values = {formula.inputs[0]: x.load_vector(index)}
            results.store(*emit_expressions(builder, formula.outputs, values), row, index)


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 85), (np.float64, 700)])
def test_translated_functions_equal_numpy_within_few_ulps(dtype, limit):
    random = np.random.default_rng(0)
    special = [0, 1, -1, 0.5, 2.5, 1e30, -1e30, np.inf, -np.inf, np.nan]
    x = np.exp(random.uniform(-20, np.log(limit), SIZE)) * random.choice([-1, 1], SIZE)
    x = np.concatenate([special, x[len(special) :]]).astype(dtype)
    with jax.enable_x64(dtype == np.float64), jax.default_device(jax.devices("cpu")[0]):
        formulas = tuple(trace_elementwise(each, jax.ShapeDtypeStruct((), dtype)) for each in FUNCTIONS)
        actual = np.asarray(
            call_kernel(emit_map, formulas, x.dtype, np.zeros((len(formulas), SIZE), dtype), x)
        )
    for values, (function, oracle) in zip(actual, FUNCTIONS.items(), strict=True):
        with np.errstate(all="ignore"):
            expected = oracle(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(values, expected, rtol=6 * np.finfo(dtype).eps, err_msg=str(function))


@pytest.mark.parametrize(
    "function",
    [
        jnp.flip,
        jnp.cumsum,
        jax.nn.softmax,
        jax.lax.round,
        lambda x: x * np.arange(3.0),
        lambda x: x * jnp.arange(3.0),
        lambda x: x.astype(jnp.float16).astype(x.dtype),
        lambda x: x.astype(int).astype(x.dtype),
    ],
)
def test_trace_elementwise_rejects_function_without_translation(function):
    with pytest.raises(TranslationError):
        trace_elementwise(function, jax.ShapeDtypeStruct((3,), np.float32))
