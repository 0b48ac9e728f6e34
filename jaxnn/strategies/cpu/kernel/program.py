"""The interface between the `native` strategy and its kernel."""

from typing import Any, NamedTuple

from jaxnn.strategies.cpu.kernel.formulas import Formula, UpdateFormula


class EmbeddingProgram(NamedTuple):
    """The shape of an embedding, and the formulas of its basis."""

    column_count: int
    bin_count: int
    feature_count: int
    ramp: Formula
    wave: Formula


class Program(NamedTuple):
    """What a kernel is compiled for. `sizes` starts with the first layer's inputs, after any embedding.

    If `omits_zero_updates`, a weight whose gradient is 0 does not change. If `has_sparse_products`, the first
    layer skips zeros in each tile, and otherwise those of the whole batch.
    """

    input_size: int
    sizes: tuple[int, ...]
    batch_size: int
    member_count: int
    step_count: int
    embedding: EmbeddingProgram | None
    activations: tuple[Formula, ...]
    cost: Formula
    update: UpdateFormula
    omits_zero_updates: bool
    has_sparse_products: bool


class KernelState(NamedTuple):
    """The arrays that a kernel updates. `metrics` has each batch's cost and accuracy: (steps, members, 2)."""

    network: Any
    optimizer_state: Any
    metrics: Any


class KernelInputs(NamedTuple):
    """The arrays that a kernel reads. A last axis of rows is padded to whole vectors.

    Attributes:
        x: (all rows, inputs).
        indices: (steps, rows), into `x`.
        targets: (steps, 1 or outputs, rows).
        weights: (steps, rows), as in a `Batch`.
        sizes: (steps,). A step of size 0 is skipped.
        settings: The members' settings.
        factors: (members, steps), from the schedule; or None.
        dropout: For each hidden layer, a factor on its activations: (members, steps, rows, neurons). Or None.
        columns: The indices of the embedded inputs, or None.
    """

    x: Any
    indices: Any
    targets: Any
    weights: Any
    sizes: Any
    settings: Any
    factors: Any
    dropout: Any
    columns: Any
