"""Any elementwise optimizer in one kernel of machine code, generated for the network's shape.

XLA runs a step as dozens of loops and library calls, each of which packs its operands and passes over memory.
The kernel multiplies in place, and updates each tile of weights while its gradient is still in registers.
"""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from operator import ge
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn.core.embedding import WAVE_COUNT, compute_ramp, compute_wave
from jaxnn.core.network import Layer, Network
from jaxnn.core.parameters import count_parameters
from jaxnn.errors import InputError
from jaxnn.strategies.base import EpochStrategy, Workload
from jaxnn.strategies.cpu.budget import scan_nonempty_steps
from jaxnn.strategies.cpu.kernel import formulas
from jaxnn.strategies.cpu.kernel.compilation import get_registers
from jaxnn.strategies.cpu.kernel.program import EmbeddingProgram, KernelInputs, KernelState, Program
from jaxnn.strategies.cpu.kernel.runtime import call_kernel
from jaxnn.strategies.cpu.kernel.steps import emit_steps
from jaxnn.strategies.cpu.kernel.translation import TranslationError
from jaxnn.strategies.mapping import get_member
from jaxnn.training.augmentation import Distortion, jitter
from jaxnn.training.batching import BatchPlan, load_batch, plan_batches
from jaxnn.training.data import TrainingData
from jaxnn.training.history import TrainingMetrics, average_batches
from jaxnn.training.optimizers import build_optimizer, compute_schedule_factor
from jaxnn.training.settings import Settings
from jaxnn.training.state import State
from jaxnn.training.step import add_step_dropout

MAX_OUTPUT_SIZE = 128
"""The cost is unrolled over the outputs, so compilation grows with them: a first call took 1.6 s with 128, and 4.2 s
with 400."""

MAX_BLOCK_VALUES = 2**21
"""The augmented inputs, dropout factors and padding that XLA prepares for one call of the kernel. With `jitter`, half
as many ran at 0.9 times the speed, and twice as many were no faster."""

MULTIPLICATIONS_PER_HELPER, MAX_THREAD_COUNT = 1_200_000, 16
"""In a batch's forward pass. Two threads ran at 0.7 times the speed of one with 0.8 million, 1.15 to 1.5 times with 1.2
to 1.5 million, and 1.9 times with 86 million. No more than two have been timed."""

PLANNING_PARAMETERS = 200
"""A group shares only its shuffle, which costs about as much as training this many parameters. Sweeps
of tiny members were as fast with 0, and ran at 0.8 to 1.0 times the speed with 2,000."""

MIN_SPARSE_PRODUCT_SHAPE = 48, 256, 64
"""The rows, inputs and neurons from which the first layer skips zeros in each tile. With 64 to 512 neurons, that ran at
1.2 to 1.3 times the speed on MNIST, and at 0.9 to 1.0 times on dense rows; at batch 32, at 1.1 and 0.9 times."""


def can_generate_kernel(workload: Workload) -> bool:
    """Whether the step is built in, and its activations and its optimizer are elementwise."""
    net = workload.network
    if not (
        workload.platform == "cpu"
        and workload.has_builtin_functions
        and net.output_size <= MAX_OUTPUT_SIZE
        and isinstance(net.output_activation, str)
    ):
        return False
    leaves, structure = jax.tree.flatten(workload.settings)
    return _can_translate(net, workload.batch_size, structure, *(leaf.dtype for leaf in leaves))


def run_native_epoch(members: State, data: TrainingData) -> tuple[State, TrainingMetrics]:
    """Train a stack in one call of the kernel, or in blocks of steps if their inputs take much memory."""
    first, member_count = get_member(members), len(members.diverged_at)
    settings, net = first.settings, first.network
    plan = plan_batches(first, data)
    step_count, batch_size = plan.indices.shape
    block_count = max(-(-step_count * _count_step_values(first, plan, member_count) // MAX_BLOCK_VALUES), 1)
    block_steps = -(-step_count // block_count)
    plan = plan_batches(first, data, block_steps) if step_count % block_steps else plan
    program = _describe_program(first, plan, member_count, block_steps)
    thread_count = count_threads(net.layer_sizes, batch_size)

    def run_block(carry: tuple[Network, Any], block: BatchPlan) -> tuple[Any, Array]:
        state = KernelState(*carry, metrics=jnp.zeros((block_steps, member_count, 2), net.dtype))
        state = call_kernel(
            emit_steps, program, net.dtype, state, _load_block(members, data, block), thread_count
        )
        return (state.network, state.optimizer_state), state.metrics

    blocks = jax.tree.map(lambda leaf: leaf.reshape(-1, block_steps, *leaf.shape[1:]), plan)
    initial = members.network, members.optimizer_state
    if settings.steps is None or block_count == 1:  # within a block, the kernel skips empty steps
        (network, optimizer_state), records = jax.lax.scan(run_block, initial, blocks)
    else:
        records = jnp.zeros((*blocks.size.shape, member_count, 2), net.dtype)
        (network, optimizer_state), records = scan_nonempty_steps(run_block, initial, blocks, records)
    metrics = TrainingMetrics(*jnp.moveaxis(jax.lax.collapse(records, 0, 2), -1, 0))
    return replace(members, network=network, optimizer_state=optimizer_state), average_batches(
        metrics, plan.size
    )


def count_threads(sizes: tuple[int, ...], batch_size: int) -> int:
    """Return the most threads that are worth sharing a step. The kernel starts them with POSIX calls."""
    helper_count = count_parameters(sizes) * batch_size // MULTIPLICATIONS_PER_HELPER
    return min(1 + helper_count, MAX_THREAD_COUNT) if os.name == "posix" else 1


def _count_step_values(member: State, plan: BatchPlan, member_count: int) -> int:
    """Count what `_load_block` adds for each step: augmented inputs, dropout factors, and the targets' padding."""
    net, settings, batch_size = member.network, member.settings, plan.indices.shape[1]
    values_per_row = 0 if settings.distort is None else net.input_size
    values_per_row += 0 if settings.dropout is None else member_count * sum(net.sizes[1:-1])
    return batch_size * values_per_row + _count_padding(batch_size, net.dtype) * math.prod(plan.y.shape[2:])


def _count_padding(length: int, dtype: np.dtype) -> int:
    """Count the entries that complete the last vector of an axis."""
    return -length % (get_registers().size // dtype.itemsize)


def _has_consistent_shapes(net: Network) -> bool:
    """The kernel checks no index, so a network that was built by hand must have exactly the usual shapes."""
    expected: list[tuple[int, ...]] = [
        shape for n, m in pairwise(net.layer_sizes) for shape in ((m, n), (m,))
    ]
    if embedding := net.embedding:
        column_count, bin_count = len(embedding.columns), max(embedding.edges.shape[-1] - 1, 0)
        weights_shape = column_count, bin_count + WAVE_COUNT, embedding.weights.shape[-1]
        expected += [(column_count, bin_count + 1), weights_shape, net.layer_sizes[:1]]
        if not all(0 <= column < net.input_size for column in embedding.columns):
            return False
    is_plain = len(net.activations) == len(net.layers) and all(type(layer) is Layer for layer in net.layers)
    return is_plain and jax.tree.leaves(net) == [jax.ShapeDtypeStruct(shape, net.dtype) for shape in expected]


@lru_cache
def _can_translate(net: Network, batch_size: int, settings_structure: Any, *dtypes: np.dtype) -> bool:
    if not _has_consistent_shapes(net):
        return False
    settings = jax.tree.unflatten(settings_structure, [jax.ShapeDtypeStruct((), dtype) for dtype in dtypes])
    try:
        _trace_activations(net, batch_size)
        formulas.trace_update(settings, net, jax.eval_shape(_initialize_optimizer, settings, net))
    except TranslationError:
        return False
    return True


def _initialize_optimizer(settings: Settings, net: Network) -> Any:
    optimizer = build_optimizer(settings, settings.learning_rate)
    return optimizer and optimizer.init(net)


def _trace_activations(net: Network, batch_size: int) -> tuple[formulas.Formula, ...]:
    shapes = [jax.ShapeDtypeStruct((batch_size, size), net.dtype) for size in net.sizes[1:-1]]
    return tuple(map(formulas.trace_activation, net.activations, shapes))


def _describe_program(member: State, plan: BatchPlan, member_count: int, step_count: int) -> Program:
    net, settings, batch_size = member.network, member.settings, plan.indices.shape[1]
    scalar, embedding = jax.ShapeDtypeStruct((), net.dtype), None
    if net.embedding:
        (column_count, edge_count), feature_count = net.embedding.edges.shape, net.embedding.weights.shape[-1]
        basis = (
            formulas.trace_elementwise(function, *[scalar] * 3) for function in (compute_ramp, compute_wave)
        )
        embedding = EmbeddingProgram(column_count, edge_count - 1, feature_count, *basis)
    row_shapes = scalar.update(shape=(net.output_size,)), jax.ShapeDtypeStruct(plan.y.shape[2:], plan.y.dtype)
    return Program(
        input_size=net.input_size,
        sizes=net.layer_sizes,
        batch_size=batch_size,
        member_count=member_count,
        step_count=step_count,
        embedding=embedding,
        activations=_trace_activations(net, batch_size),
        cost=formulas.trace_cost(settings.cost, net.output_activation, *row_shapes),
        update=formulas.trace_update(settings, net, member.optimizer_state),
        omits_zero_updates=settings.optimizer is None and settings.weight_decay is None,
        has_sparse_products=embedding is None
        and all(map(ge, (batch_size, *net.sizes[:2]), MIN_SPARSE_PRODUCT_SHAPE)),
    )


def _distort_block(data: TrainingData, block: BatchPlan, distort: Callable[..., Array]) -> Array:
    """Concatenate the augmented batches. A user's function runs in a loop, since it may not support `vmap`."""
    load = partial(load_batch, data, distort=distort)
    is_builtin = isinstance(distort, Distortion) or distort is jitter
    x = (jax.vmap(load)(block) if is_builtin else jax.lax.map(load, block)).x
    if x.shape[1:] != (expected := (block.indices.shape[1], data.x.shape[1])):  # the kernel checks no index
        raise InputError(f"distort must return a batch of shape {expected}, not {x.shape[1:]}.")
    return jax.lax.collapse(x, 0, 2)


def _load_block(members: State, data: TrainingData, block: BatchPlan) -> KernelInputs:
    settings, embedding, x, indices = members.settings, members.network.embedding, data.x, block.indices
    dtype = members.network.dtype
    if settings.distort:
        x = _distort_block(data, block, settings.distort)
        indices = jnp.arange(indices.size, dtype=indices.dtype).reshape(indices.shape)

    def pad_to_vectors(array: Array) -> Array:
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, _count_padding(array.shape[-1], dtype))])

    def compute_factor(member: State, step: BatchPlan) -> Array:
        return compute_schedule_factor(member.settings, step.number, step.time)

    def draw_dropout_factors(member: State, step: BatchPlan) -> list[Array]:
        net = replace(member.network, activations=("linear",) * len(member.network.layers))
        functions: Any = add_step_dropout(replace(member, network=net), step).activations
        ones = [jnp.ones((indices.shape[1], size), dtype) for size in net.sizes[1:-1]]
        return [pad_to_vectors(drop(values)) for drop, values in zip(functions, ones, strict=False)]

    def map_steps(function: Callable[[State, BatchPlan], Any]) -> Any:
        return jax.vmap(jax.vmap(function, (None, 0)), (0, None))(members, block)

    return KernelInputs(
        x=x.astype(dtype),
        indices=indices,
        targets=pad_to_vectors(block.y[:, None] if block.y.ndim == 2 else block.y.mT),
        weights=pad_to_vectors(block.weights.astype(dtype)),
        sizes=block.size,
        settings=settings,
        factors=None if settings.schedule is None else map_steps(compute_factor),
        dropout=None if settings.dropout is None else map_steps(draw_dropout_factors),
        columns=embedding and np.array(embedding.columns, np.int32),
    )


NATIVE = EpochStrategy(
    "native",
    can_generate_kernel,
    run_native_epoch,
    is_sequential=True,
    group_parameter_count=PLANNING_PARAMETERS,
)
