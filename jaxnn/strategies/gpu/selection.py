"""Which strategy a GPU takes."""

from typing import Any

from jaxnn.core.parameters import count_parameters
from jaxnn.strategies.base import REFERENCE, EpochStrategy, Workload
from jaxnn.strategies.gpu.blocked_stack import BLOCKED_STACK

STRATEGIES = (BLOCKED_STACK,)

MIN_BLOCKED_PARAMETERS = 2**23
"""On an H100, blocks ran at 0.96 times a plain scan with 1.5 million parameters in all (64 × 784-30-10), and at 2.6
times with 20 million (256 × 784-100-10)."""

MIN_BLOCKED_INPUTS, MAX_BLOCKED_BATCH_SIZE = 128, 32
"""Blocks pay where the first layer dominates and a block holds several steps. They won with 784 inputs and batches
of 10 and 16; these limits themselves were measured only on a CPU."""

MAX_BLOCKED_LATER_PARAMETERS = 2048
"""The layers after the first use no matrix product in a block, so they must be small. Those measured had up to 1,010
parameters."""


def select_strategy(workload: Workload) -> EpochStrategy:
    """Return blocked SGD for many wide members, else the reference."""
    return BLOCKED_STACK if should_use_blocked_stack(workload) else REFERENCE


def should_use_blocked_stack(workload: Workload) -> bool:
    """Return whether passes over first layers that share their batches dominate the steps."""
    parameter_count = workload.group_count * workload.member_count * count_parameters(workload.sizes)
    return (
        BLOCKED_STACK.is_applicable(workload)
        and workload.member_count > 1
        and parameter_count >= MIN_BLOCKED_PARAMETERS
        and workload.sizes[0] >= MIN_BLOCKED_INPUTS
        and count_parameters(workload.sizes[1:]) <= MAX_BLOCKED_LATER_PARAMETERS
        and workload.batch_size <= MAX_BLOCKED_BATCH_SIZE
    )


def get_max_chunk_size(workload: Workload) -> int | None:
    """Only memory limits a stack."""
    return None


def get_compiler_options(workload: Workload) -> dict[str, Any]:
    """Turn off autotuning, whose choices vary between processes, and leave the products to cuBLAS's heuristics."""
    return {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
