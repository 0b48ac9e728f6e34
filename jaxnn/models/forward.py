"""The forward pass of prediction: NumPy rows in and out, and the same result for a row in any batch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext

import jax
import numpy as np
from jaxtyping import Array

from jaxnn._utils.devices import get_worker_count
from jaxnn.core.network import Network, apply
from jaxnn.models.members import Members

# Rounding depends on the shape of a matrix product, so every row is computed in a batch of this one size.
BATCH_SIZE = 256
# A thread dispatches this many rows before it waits for their outputs.
CHUNK_SIZE = 32 * BATCH_SIZE


def get_output_dtype(networks: Sequence[Network]) -> type:
    """Return float64 if any network has it, and otherwise float32."""
    return np.float64 if any(net.dtype == np.float64 for net in networks) else np.float32


def compute_mean_outputs(members: Members, x: np.ndarray) -> np.ndarray:
    """Average the outputs of `members` on the rows `x`. Networks of one shape share one compiled program."""
    networks, dtype = members.networks, get_output_dtype(members.networks)

    def enable_dtype() -> AbstractContextManager:
        # The setting is local to a thread.
        return jax.enable_x64(True) if dtype is np.float64 else nullcontext()

    with enable_dtype():
        terms = jax.device_put(list(zip(map(dtype, members.counts), networks, strict=True)))
        zeros = jax.device_put(np.zeros((BATCH_SIZE, networks[0].output_size), dtype))

    def pad_batch(batch: np.ndarray) -> np.ndarray:
        return np.pad(batch, ((0, BATCH_SIZE - len(batch)), (0, 0))) if len(batch) < BATCH_SIZE else batch

    def sum_outputs(batch: Array) -> Array:
        total = zeros
        for count, net in terms:
            total = _add_outputs(total, count, net, batch)
        return total

    def compute_chunk(chunk: np.ndarray) -> np.ndarray:
        with enable_dtype():
            batches = jax.device_put(list(map(pad_batch, _split_rows(chunk, BATCH_SIZE))))
            return np.concatenate(jax.device_get(list(map(sum_outputs, batches))))

    chunks = _split_rows(x, CHUNK_SIZE)
    with ThreadPoolExecutor(worker_count := get_worker_count()) as pool:
        totals = list((pool.map if min(worker_count, len(chunks)) > 1 else map)(compute_chunk, chunks))
    return np.concatenate(totals)[: len(x)] / dtype(len(members.indices))


def _split_rows(x: np.ndarray, size: int) -> list[np.ndarray]:
    return [x[start : start + size] for start in range(0, max(len(x), 1), size)]


@jax.jit
def _add_outputs(total: Array, count: Array, net: Network, x: Array) -> Array:
    return total + count * apply(net, x)
