"""Calling a kernel from a JAX program, on pytrees of arrays."""

from collections.abc import Callable, Hashable
from functools import cache
from threading import Lock
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.strategies.cpu.kernel.builder import LLVM_TYPES, Buffer, Builder, Registers
from jaxnn.strategies.cpu.kernel.compilation import get_registers, register_target
from jaxnn.strategies.cpu.kernel.threads import SharedBuilder

_LOCK = Lock()


def call_kernel[T](
    emit_body: Callable[..., None],
    program: Hashable,
    dtype: np.dtype,
    state: T,
    inputs: Any,
    thread_count: int = 1,
) -> T:
    """Run the code that `emit_body(builder, program, state, inputs)` writes for `Buffer`s in place of the arrays.

    The kernel updates `state` in place, and only reads `inputs`. Its tasks run on up to `thread_count` idle cores.
    """
    arrays, structure = jax.tree.flatten((state, inputs))
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    with _LOCK:
        name, workspace_size = _register_kernel(
            emit_body, program, get_registers(), dtype, thread_count, structure, *shapes
        )
    workspace = jnp.zeros(workspace_size, dtype)
    results = [jax.ShapeDtypeStruct(workspace.shape, dtype), *shapes[: len(jax.tree.leaves(state))]]
    aliases = {index: index for index in range(len(results))}
    call = jax.ffi.ffi_call(name, results, vmap_method="sequential", input_output_aliases=aliases)
    return jax.tree.unflatten(jax.tree.structure(state), call(workspace, *arrays)[1:])


@cache
def _register_kernel(
    emit_body: Callable[..., None],
    program: Hashable,
    registers: Registers,
    dtype: np.dtype,
    thread_count: int,
    structure: Any,
    *shapes: Any,
) -> tuple[str, int]:
    builder, buffers = (SharedBuilder if thread_count > 1 else Builder)(registers, dtype), []
    for index, shape in enumerate(shapes, start=1):
        pointer = builder.emit(f"call ptr @get_argument(ptr %arguments, i64 {index})", "ptr").text
        buffers.append(Buffer.create(builder, pointer, shape.shape, LLVM_TYPES[shape.dtype.name]))
    emit_body(builder, program, *structure.unflatten(buffers))
    return register_target(builder, thread_count), builder.workspace_size
