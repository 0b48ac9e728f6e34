"""Which strategy a CPU takes. The figures are speed ratios, measured on an AMD EPYC with AVX2."""

import math
from typing import Any

from jaxnn.core.parameters import count_parameters
from jaxnn.strategies.base import REFERENCE, EpochStrategy, Workload
from jaxnn.strategies.cpu.batch_minor import BATCH_MINOR
from jaxnn.strategies.cpu.native import NATIVE

STRATEGIES = (NATIVE, BATCH_MINOR)

COMPILER_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512, "xla_backend_optimization_level": 1}
"""LLVM's level 1 compiled 1.4 to 2.9 times as fast as its default of 3, and steps ran 1 to 1.2 times as fast."""

MAX_NATIVE_MULTIPLICATIONS, MAX_NATIVE_BATCH_VALUES = 1.5e8, 2**19
"""The limits of `native`, on a batch's forward pass and on its widest layer. On dense rows, it ran at 0.96 times
`batch_minor` with 130 million multiplications and 0.8 times with 480 million; and at 0.8 to 0.9 times with
500,000 to 800,000 values."""

MIN_INPUTS_PER_NEURON = 5
"""In a large step with this many inputs for each neuron of the network, the reference ran at a median of 1.3 times the
speed of `batch_minor` in 49 random shapes (0.65 to 3.6). With fewer inputs, the median of 17 was 1.0."""

MAX_SMALL_BATCH_SIZE = 24
"""Up to here, no step is too large for `native`. With 640,000 weights, it ran at 2.1 times `batch_minor` on
dense rows."""

MIN_NATIVE_STEP_COUNT = 2
"""With 75,000 weights or more, `native` ran at 0.6 to 1.1 times `batch_minor` with one step in an epoch, and at 0.9 to
1.2 times with two."""

VECTOR_WIDTH = 8
"""The number of float32 values in an AVX2 register."""

MAX_NARROW_WIDTH, MIN_INPUTS_PER_NARROW_NEURON = 5, 24
"""`native` pads a member's first layer to whole vectors, and `batch_minor` fills them with all members' neurons. Within
these limits, and with n² members for n neurons, `batch_minor` ran at 1.0 to 4.5 times the speed in 18 random shapes
of dense rows, and at 0.8 to 2.2 times on MNIST. With fewer members or large later layers, it ran at 0.55 to 0.9 times
on MNIST."""

MIN_COMPUTE_BOUND_PARAMETERS = 40_000
"""From here on, members train in turn, since `vmap` shares only their dispatch. It ran 1.0 to 1.1 times as fast with
20,000 parameters, and 0.9 times with 58,000."""

MIN_EIGEN_MULTIPLICATIONS = 2e6
"""From this many in a batch's forward pass, `batch_minor` with Eigen's products ran one network at 1.0 to 1.4 times
the speed with YNNPACK's in 13 of 14 shapes. Below it, the ratio was 0.8 to 0.9."""

MIN_PARALLEL_MULTIPLICATIONS, MIN_PARALLEL_PARAMETERS = 6.5e6, 250_000
"""Below both, in a batch's forward pass and in the network, XLA's own loops stay on one core. Dividing them gained
nothing with a million multiplications, 1.04 times with 16 million, and 1.4 times with 500,000 parameters."""

MIN_SCORED_ROWS, MAX_SCORED_INPUTS_PER_NEURON = 64, 4
"""Within these limits, members are scored sequentially, so that their activations stay in the cache. That ran at 1.7
to 2.8 times the speed of `vmap` on 96 to 6,000 rows, and at 0.5 to 0.8 times with tiny networks on 8 rows or fewer.
The loop reads the inputs once for each member: with about 20 for each neuron of the first layer, sweeps on 10,000
validation rows or more ran at 0.6 to 0.8 times the speed, and with 4, at 0.9 to 1.6 times."""

MAX_CHUNK_PARAMETERS, MAX_CHUNK_SIZE = 2**20, 512
"""A chunk is one call of a worker thread; these keep the threads evenly loaded. For 2,048 tiny members, chunks of 64
and of 1,024 both ran at 0.8 times the speed."""


def select_strategy(workload: Workload) -> EpochStrategy:
    """Return the fastest applicable strategy."""
    if not workload.has_builtin_functions or has_large_inputs(workload):
        return REFERENCE
    if has_narrow_first_layer(workload):
        return BATCH_MINOR
    if not (has_large_steps(workload) or has_short_epochs(workload)) and NATIVE.is_applicable(workload):
        return NATIVE
    if workload.network.embedding or is_compute_bound(workload):
        return BATCH_MINOR._replace(is_sequential=True)
    # With 57 rows, which do not fill whole vectors, `batch_minor` ran at 0.9 times the reference; with 20,001,
    # at 2.1 times.
    return BATCH_MINOR if workload.batch_size % VECTOR_WIDTH == 0 or has_large_steps(workload) else REFERENCE


def has_narrow_first_layer(workload: Workload) -> bool:
    """Whether most of a step's work is in a plain first layer that leaves much of a vector empty."""
    input_size, first_size = workload.sizes[:2]
    return (
        workload.network.embedding is None
        and first_size <= min(MAX_NARROW_WIDTH, math.isqrt(workload.member_count * workload.group_count))
        and input_size >= max(MIN_INPUTS_PER_NARROW_NEURON * first_size, count_parameters(workload.sizes[1:]))
    )


def has_large_steps(workload: Workload) -> bool:
    """Whether a step's products are so large that a library which blocks them for the caches is faster."""
    return workload.batch_size > MAX_SMALL_BATCH_SIZE and (
        count_multiplications(workload) > MAX_NATIVE_MULTIPLICATIONS
        or workload.batch_size * max(workload.sizes) > MAX_NATIVE_BATCH_VALUES
    )


def has_large_inputs(workload: Workload) -> bool:
    """Whether a large step of plain layers has far more inputs than activations, so its rows should stay first."""
    input_size, *layer_sizes = workload.sizes
    has_many_inputs = input_size >= MIN_INPUTS_PER_NEURON * sum(layer_sizes)
    return has_many_inputs and has_large_steps(workload) and workload.network.embedding is None


def has_short_epochs(workload: Workload) -> bool:
    """Whether plain layers take so few steps in an epoch that copying their weights to a kernel does not pay."""
    has_few_steps = workload.row_count < MIN_NATIVE_STEP_COUNT * workload.batch_size
    return has_few_steps and is_compute_bound(workload) and workload.network.embedding is None


def is_compute_bound(workload: Workload) -> bool:
    """Whether a member's step takes so much longer than its dispatch that members should train in turn."""
    return count_parameters(workload.sizes) >= MIN_COMPUTE_BOUND_PARAMETERS


def count_multiplications(workload: Workload) -> int:
    """Count the multiplications of one member's forward pass over a batch."""
    return count_parameters(workload.sizes) * workload.batch_size


def should_score_sequentially(workload: Workload, row_count: int) -> bool:
    """Whether a loop over the members is faster than `vmap` for a forward pass on `row_count` rows."""
    input_size, first_size = workload.sizes[:2]
    return row_count >= MIN_SCORED_ROWS and input_size <= MAX_SCORED_INPUTS_PER_NEURON * first_size


def get_max_chunk_size(workload: Workload) -> int | None:
    """Return the most members that one call should train."""
    if workload.network.embedding or is_compute_bound(workload):
        return 1  # a stack gains nothing, and one program then serves any number of members
    return max(min(MAX_CHUNK_PARAMETERS // count_parameters(workload.sizes), MAX_CHUNK_SIZE), 1)


def get_compiler_options(workload: Workload) -> dict[str, Any]:
    """Choose the optimization level, the library for products, and whether loops are divided among cores."""
    options = COMPILER_OPTIONS.copy()
    has_long_loops = (
        count_multiplications(workload) >= MIN_PARALLEL_MULTIPLICATIONS
        or count_parameters(workload.sizes) >= MIN_PARALLEL_PARAMETERS
    )
    if not has_long_loops or workload.member_count * workload.group_count > 1:
        options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
    if workload.network.embedding:
        # YNNPACK for the products alone. With its fused sums too, an embedding took 1.8 times as long as with Eigen.
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    elif (
        select_strategy(workload).name == BATCH_MINOR.name
        and count_multiplications(workload) >= MIN_EIGEN_MULTIPLICATIONS
    ):
        options["xla_cpu_experimental_ynn_fusion_type"] = ""
    return options
