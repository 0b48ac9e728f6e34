"""Cores, devices and hosts: thread counts, transfers, sharding and free memory."""

import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

SHARDED, REPLICATED = PartitionSpec("members"), PartitionSpec()

# Below this many values, starting threads costs more than they save.
MIN_THREADED_ELEMENTS = 2**21
# JAX takes a host array without a copy if it starts on a multiple of this many bytes.
ALIGNMENT_BYTES = 64

PROCESS_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name in PROCESS_CGROUPS (empty in cgroup v2): the files of the limit and the usage,
# and the prefix of the page cache's counters in memory.stat.
CGROUP_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def get_thread_count(element_count: float) -> int:
    """Return the number of cores that this process may use, or 1 if `element_count` is small."""
    return (os.process_cpu_count() or 1) if element_count >= MIN_THREADED_ELEMENTS else 1


def get_worker_count() -> int:
    """Return how many chunks train at once. On one CPU device, threads outperform XLA's threading."""
    return get_thread_count(np.inf) if jax.default_backend() == "cpu" and jax.device_count() == 1 else 1


@contextmanager
def run_in_background(function: Callable[[], None]) -> Iterator[None]:
    """Run `function` on another thread during the block; then wait for it, and raise its error.

    A `ThreadPoolExecutor` would refuse the work once the main thread has returned.
    """
    errors: list[Exception] = []

    def record_error() -> None:
        try:
            function()
        except Exception as error:
            errors.append(error)

    thread = Thread(target=record_error)
    thread.start()
    try:
        yield
    finally:
        thread.join()
    if errors:
        raise errors[0]


def cast_aligned(x: Array | np.ndarray, dtype: Any) -> Any:
    """Cast `x`. A large host array is aligned on several threads, since JAX's own copy can take as long as an epoch."""
    if isinstance(x, jax.Array):
        return x.astype(dtype)
    thread_count = get_thread_count(x.size)
    if thread_count == 1 or (
        x.dtype == dtype and x.flags.c_contiguous and x.ctypes.data % ALIGNMENT_BYTES == 0
    ):
        return x.astype(dtype, copy=False)
    byte_count = x.size * np.dtype(dtype).itemsize
    memory = np.empty(byte_count + ALIGNMENT_BYTES, np.uint8)
    aligned = memory[-memory.ctypes.data % ALIGNMENT_BYTES :][:byte_count].view(dtype).reshape(x.shape)
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(np.copyto, np.array_split(aligned, thread_count), np.array_split(x, thread_count)))
    return aligned


@cache
def get_mesh() -> Mesh:
    """Return a mesh of every device of every host, with one axis for members."""
    return Mesh(np.array(jax.devices()), ("members",))


def shard_arrays[T](tree: T, spec: PartitionSpec) -> T:
    """Split arrays that every host holds over the devices (`SHARDED`), or copy them (`REPLICATED`)."""
    if jax.device_count() == 1:
        return jax.device_put(tree)

    def shard_leaf(leaf: Any) -> Array:
        return jax.make_array_from_callback(
            leaf.shape, NamedSharding(get_mesh(), spec), np.asarray(leaf).__getitem__
        )

    return jax.tree.map(shard_leaf, tree)


def constrain_to_shards[T](tree: T) -> T:
    """Do what `shard_arrays` does with `SHARDED`, inside `jit`."""
    if jax.device_count() == 1:
        return tree
    return jax.lax.with_sharding_constraint(tree, NamedSharding(get_mesh(), SHARDED))


def gather_arrays[T](tree: T) -> T:
    """Invert `shard_arrays`: return whole NumPy arrays on every host."""
    if jax.process_count() > 1:
        tree = _get_replicator()(tree)
    return jax.device_get(tree)


@cache
def _get_replicator() -> Callable[[Any], Any]:
    return jax.jit(lambda tree: tree, out_shardings=NamedSharding(get_mesh(), REPLICATED))


def is_primary_process() -> bool:
    """Whether this is the one process that reads and writes results."""
    return jax.process_index() == 0


def run_and_broadcast[T](action: Callable[[], T]) -> T:
    """Run `action` on the primary process, and return its result or raise its error on every process."""
    if jax.process_count() == 1:
        return action()
    from jax.experimental.multihost_utils import broadcast_one_to_all

    try:
        outcome: Any = action() if is_primary_process() else None
    except Exception as error:
        outcome = error
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    length = int(broadcast_one_to_all(np.int32(len(message))))
    # Each length is a compilation, so they are rounded up; unpickling ignores the rest.
    outcome = pickle.loads(
        broadcast_one_to_all(np.resize(message, 1 << length.bit_length())).astype(np.uint8).tobytes()
    )
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def is_true_on_all_hosts(condition: bool) -> bool:
    """Return whether `condition` is true on every host."""
    if jax.process_count() == 1:
        return condition
    from jax.experimental.multihost_utils import process_allgather

    return bool(process_allgather(np.bool_(condition)).all())


def get_free_host_memory() -> int:
    """Return the free bytes of main memory, within the limits of a container."""
    import psutil

    free_bytes = int(psutil.virtual_memory().available)
    for directory, controller, limit in _list_memory_limits(PROCESS_CGROUPS, CGROUP_ROOT):
        _, usage_file, prefix = CGROUP_MEMORY_FILES[controller]
        with suppress(OSError):
            counters = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
            cached = sum(int(counters.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
            free_bytes = min(free_bytes, max(limit - int((directory / usage_file).read_text()) + cached, 0))
    return free_bytes


@cache
def _list_memory_limits(process_cgroups: Path, root: Path) -> list[tuple[Path, str, int]]:
    """Return the directory, controller and limit of each enclosing control group that limits memory."""
    limits = []
    for line in process_cgroups.read_text().splitlines() if process_cgroups.exists() else ():
        _, controller, group_path = line.split(":", 2)
        group = Path(group_path.lstrip("/"))
        for each in (group, *group.parents) if controller in CGROUP_MEMORY_FILES else ():
            directory = root / controller / each
            # A group without a limit has no such file, or "max" in it, or a number near 2⁶³.
            with suppress(OSError, ValueError):
                if (limit := int((directory / CGROUP_MEMORY_FILES[controller][0]).read_text())) < 2**62:
                    limits.append((directory, controller, limit))
    return limits


def get_free_device_memory() -> int:
    """Return the free bytes of one device. One that reports no limit shares the main memory."""
    stats = jax.local_devices()[0].memory_stats() or {}
    if "bytes_limit" in stats:
        return int(stats["bytes_limit"] - stats.get("bytes_in_use", 0))
    return get_free_host_memory() // jax.local_device_count()


def describe_devices() -> str:
    """Describe the devices in use, in a few words."""
    device, count, hosts = jax.local_devices()[0], jax.device_count(), jax.process_count()
    kind = f"CPU, {get_thread_count(np.inf)} cores" if device.platform == "cpu" else device.device_kind
    return kind + (f" ({count} devices{f' on {hosts} hosts' if hosts > 1 else ''})" if count > 1 else "")
