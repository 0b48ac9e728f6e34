"""Elementary functions from arithmetic alone, since LLVM would call the C library for each lane of a vector."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

LN2 = math.log(2)
LN2_HIGH, LN2_LOW = 355 / 512, -2.121944400546905827679e-4
"""ln 2 as a sum. The first term has so few bits that its product with any exponent is exact."""

EXP_DEGREES, LOG_DEGREES = {32: 6, 64: 13}, {32: 9, 64: 21}
"""By the number of bits, the degrees at which the Taylor series are accurate to about two units in the last place."""


def compute_exp(x: Array) -> Array:
    """Compute eˣ. It overflows and underflows up to a factor of √2 early."""
    power, excess = _split_exp(x, jnp.finfo(x.dtype).maxexp * LN2)
    return power * (1 + excess)


def compute_expm1(x: Array) -> Array:
    """Compute eˣ − 1, accurately near 0 too."""
    power, excess = _split_exp(x, jnp.finfo(x.dtype).maxexp * LN2)
    return jnp.where(power < jnp.inf, power * excess + (power - 1), power * (1 + excess))


def compute_logistic(x: Array) -> Array:
    return 1 / (1 + compute_exp(-x))


def compute_tanh(x: Array) -> Array:
    """Compute (e²ˣ − 1) / (e²ˣ + 1), which rounds to 1 before the cap on 2x."""
    power, excess = _split_exp(2 * x, 64 * LN2)
    numerator = power * excess + (power - 1)
    return numerator / (numerator + 2)


def compute_log(x: Array) -> Array:
    """Compute ln(2ⁿ m) = n ln 2 + 2 atanh((m − 1) / (m + 1)), for m between √½ and √2."""
    info, bits = jnp.finfo(x.dtype), _get_bits(x)
    exponent = (bits - np.array(0.5**0.5, x.dtype).view(bits.dtype).item()) >> info.nmant
    mantissa = lax.bitcast_convert_type(bits - (exponent << info.nmant), x.dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    coefficients = [2 / degree for degree in range(LOG_DEGREES[info.bits], 0, -2)]
    regular = exponent.astype(x.dtype) * LN2 + ratio * _evaluate_polynomial(coefficients, ratio * ratio)
    special = jnp.where(x < 0, jnp.nan, jnp.where(x == 0, -jnp.inf, x))
    return jnp.where((x > 0) & (x < jnp.inf), regular, special)


def compute_log1p(x: Array) -> Array:
    """Compute ln(1 + x), plus the rounding error of the sum times the logarithm's slope."""
    total = 1 + x
    correction = (x - (total - 1)) / total
    return compute_log(total) + jnp.where(jnp.isnan(correction), 0, correction)


def _split_exp(x: Array, limit: float) -> tuple[Array, Array]:
    """Return 2ⁿ and eʳ − 1, where n ln 2 + r is `x`, capped at `limit`, and |r| ≤ ½ ln 2. NaN propagates."""
    info = jnp.finfo(x.dtype)
    bias = info.maxexp - 1
    x = jnp.clip(x, -bias * LN2, limit)
    # Adding the offset rounds to an integer, and leaves that integer's biased value in the lowest bits.
    offset = 1.5 * 2**info.nmant + bias
    shifted = x * (1 / LN2) + offset
    exponent = shifted - offset
    remainder = x - exponent * LN2_HIGH - exponent * LN2_LOW
    coefficients = [1 / math.factorial(degree) for degree in range(EXP_DEGREES[info.bits], 0, -1)]
    power = lax.bitcast_convert_type(_get_bits(shifted) << info.nmant, x.dtype)
    return power, remainder * _evaluate_polynomial(coefficients, remainder)


def _get_bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, f"int{jnp.finfo(x.dtype).bits}")


def _evaluate_polynomial(coefficients: list[float], x: Array) -> Array:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total
