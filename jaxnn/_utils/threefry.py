"""JAX's default random generator, Threefry-2x32 (Salmon et al., 2011), with its rounds unrolled.

On a CPU, JAX runs the rounds as a loop that passes over memory in each iteration. Unrolled, they are one elementwise
kernel, which gave the same bits at 4.5 times the speed and compiled in half the time. On accelerators, JAX unrolls
them too.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl, threefry_prng_impl
from jaxtyping import Array

from jaxnn._utils.tracing import materialize_on_cpu

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_KEY_PARITY = np.uint32(0x1BD11BDA)


def unroll_key(key: Array) -> Array:
    """Return a key that draws the same numbers as `key`, faster if it is of JAX's default generator.

    Do not pass the result to a user's function: a few samplers, such as `jax.random.poisson`, reject it.
    """
    is_default = jax.random.key_impl(key) == threefry_prng_impl.name and jax.threefry_partitionable.value
    if not is_default or jax.debug_key_reuse.value:  # that check cannot follow a key through its data
        return key
    return jax.random.wrap_key_data(jax.random.key_data(key), impl=_UNROLLED_THREEFRY)


@jax.jit
def _encrypt_counters(key: Array, counters: Array) -> tuple[Array, Array]:
    """Apply the 20 rounds to the blocks (0, counter), and inject a subkey after every fourth."""
    subkeys = key[0], key[1], key[0] ^ key[1] ^ _KEY_PARITY
    left, right = subkeys[0], counters + subkeys[1]
    for index in range(1, 6):
        for distance in _ROTATIONS[(index - 1) % 2]:
            left += right
            right = (right << distance | right >> 32 - distance) ^ left
        left, right = left + subkeys[index % 3], right + (subkeys[(index + 1) % 3] + index)
    return left, right


def _encrypt_indices(key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    return _encrypt_counters(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))


def _draw_bits(key: Array, bit_width: int, shape: tuple[int, ...]) -> Array:
    if math.prod(shape) > 2**32:  # the counter's first word is then not always 0
        return threefry_prng_impl.random_bits(key, bit_width, shape)
    left, right = (half.astype(f"uint{bit_width}") for half in _encrypt_indices(key, shape))
    # Fused into a gather, the rounds are not vectorized, and took over a second to compile.
    return materialize_on_cpu(left << 32 | right if bit_width == 64 else left ^ right)


_UNROLLED_THREEFRY = define_prng_impl(
    key_shape=(2,),
    seed=threefry_prng_impl.seed,
    split=lambda key, shape: jnp.stack(_encrypt_indices(key, shape), axis=-1),
    random_bits=_draw_bits,
    fold_in=lambda key, data: jnp.stack(_encrypt_counters(key, jnp.uint32(data))),
    name="unrolled_threefry",
    tag="ufry",
)
