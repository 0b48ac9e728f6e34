"""The random keys of a run. Each is derived from the run's key, its seed and its counters."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn._utils.threefry import unroll_key
from jaxnn._utils.tracing import is_traced, materialize_on_cpu
from jaxnn.core.validation import validate_key

ORDER_COUNT = 8
"""Seeds that are equal modulo this share a batch order, so a sweep's members can share matrix products."""

# Epoch numbers are folded into the same key, and stay below this.
_SAMPLING_OFFSET = np.uint32(2**31)


def get_key_data(key: Array) -> Array:
    """Convert a key of any implementation to two integers, which any checkpoint can hold."""
    data = jax.random.key_data(validate_key(key))
    return data if len(data) == 2 else jnp.pad(data, (1, 0))[-2:]


def derive_run_key(key_data: Array, seed: Any) -> Array:
    """Derive the key data of the batch order that `seed` selects. Order 0 uses `key_data` itself."""
    is_first_order = not is_traced(seed) and int(seed) % ORDER_COUNT == 0
    return key_data if is_first_order else _fold_in_order(key_data, seed)  # the default seed compiles nothing


@jax.jit
def _fold_in_order(key_data: Array, seed: Any) -> Array:
    order_index = (seed % ORDER_COUNT).astype(jnp.uint32)
    derived = jax.random.key_data(_fold_in(key_data, ~order_index))
    return jnp.where(order_index == 0, key_data, derived)


def derive_epoch_keys(run_key: Array, epoch: Array) -> tuple[Array, Array]:
    """Derive the keys of one epoch's batch order and augmentation."""
    # Otherwise XLA moves each subkey out of the loop over epochs, and compiles a kernel for it.
    run_key, epoch = materialize_on_cpu((run_key, epoch))
    epoch_key = _fold_in(run_key, epoch)
    # These equal `split(epoch_key)`, but compile into the kernels that use them.
    order_key, augmentation_key = (jax.random.fold_in(epoch_key, index) for index in range(2))
    return order_key, _wrap_key(jax.random.key_data(augmentation_key))  # a user's function may get this one


def derive_sampling_keys(run_key: Array, seed: Any) -> Array:
    """Derive the keys of a run's subset, bootstrap sample and label noise, which last for all its epochs."""
    return jax.random.split(_fold_in(run_key, _SAMPLING_OFFSET + seed.astype(jnp.uint32)), 3)


def derive_dropout_key(run_key: Array, seed: Any, step_number: Array) -> Array:
    """Derive the key of one step's dropout masks."""
    # The complement keeps this apart from `jax.random.key(seed)`, which samples a member's initial weights.
    key_data = jnp.stack([run_key[1], run_key[0] ^ ~seed.astype(jnp.uint32)])
    return _fold_in(key_data, step_number)


def _fold_in(key_data: Array, number: Array) -> Array:
    return jax.random.fold_in(unroll_key(_wrap_key(key_data)), number)


def _wrap_key(key_data: Array) -> Array:
    return jax.random.wrap_key_data(key_data, impl="threefry2x32")
