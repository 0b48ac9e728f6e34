"""A fully connected layer in the kernel.

Activations have the shape (rows, neurons), and weights (inputs, neurons). The neurons are padded to whole
vectors. Lanes never mix, so what the padding holds is harmless.
"""

from collections.abc import Callable
from dataclasses import replace

from jaxnn.strategies.cpu.kernel.builder import Buffer, Value, create_literal
from jaxnn.strategies.cpu.kernel.expressions import count_instructions, emit_expressions
from jaxnn.strategies.cpu.kernel.formulas import Formula
from jaxnn.strategies.cpu.kernel.parameters import Parameter
from jaxnn.strategies.cpu.kernel.products import Axis, multiply_matrices, transpose_matrix
from jaxnn.strategies.cpu.kernel.sparse import TermLists, multiply_sparse

MAX_FUSED_INSTRUCTIONS = 6
"""An activation as short as ReLU is applied to each tile in registers, which ran a step 1.02 times as fast. Longer ones
gained nothing, and get a loop, which compiles once."""

INTERLEAVED_VECTORS = 4
"""A long activation is a chain of dependent instructions, so several run at once. One vector ran a step at 0.9 times
the speed, and eight were no faster."""


class DenseLayer:
    """`delta` holds the pre-activations, then the activation's slopes, and then the cost's gradient there."""

    def __init__(self, weights: Parameter, bias: Parameter, row_count: int) -> None:
        self.weights, self.bias, self.rows = weights, bias, Axis(row_count)
        self.builder, (self.size, input_size) = weights.values.builder, weights.shape
        self.inputs, self.delta = (self.builder.reserve_matrix(row_count, n) for n in (input_size, self.size))
        self.columns = Axis(input_size)
        self.term_lists: tuple[TermLists, TermLists] | None = None

    def propagate_forward(self, activation: Formula | None = None, outputs: Buffer | None = None) -> None:
        """Compute the pre-activations, and write any `activation` of them to `outputs`."""
        is_fused = activation and count_instructions(activation.outputs) <= MAX_FUSED_INSTRUCTIONS
        bias = self.bias.values.select(0)
        if self.term_lists:
            tiles = multiply_sparse(self.inputs, self.term_lists[0], self.weights.values, self.size, bias)
        else:
            tiles = multiply_matrices(
                self.inputs, self.weights.values, self.rows, self.columns, self.size, bias
            )
        for tile in tiles:
            for row, column, z in tile.iterate_vectors():
                if activation and outputs and is_fused:
                    _apply_activation(
                        activation, z, outputs.shift(row, column), self.delta.shift(row, column)
                    )
                else:
                    self.delta.store(z, row, column)
        self.builder.wait_for_tasks()
        if activation and outputs and not is_fused:  # each matrix as one long row
            lane_count = INTERLEAVED_VECTORS * self.builder.width
            for index in self.builder.iterate_tasks(
                range(0, self.rows.length * self.delta.strides[0], lane_count)
            ):
                z = self.delta.load(0, index, lane_count=lane_count)
                _apply_activation(activation, z, outputs.shift(0, index), self.delta.shift(0, index))
            self.builder.wait_for_tasks()

    def apply_dropout(self, factors: Buffer, outputs: Buffer) -> None:
        for row in self.builder.iterate_tasks(range(self.rows.length)):
            for column in self.builder.iterate(0, self.size, self.builder.width):
                factor = factors.load_vector(row, column)
                for buffer in outputs, self.delta:
                    buffer.store(self.builder.multiply(buffer.load_vector(row, column), factor), row, column)
        self.builder.wait_for_tasks()

    def propagate_backward(self, target: Buffer, has_slopes: bool) -> None:
        """Write the gradient of the inputs to `target`, times the slopes that it holds if `has_slopes`."""
        input_size = self.columns.length
        transposed = self.builder.reserve_matrix(self.size, input_size)
        transpose_matrix(self.weights.values, transposed, input_size, self.size)
        self.builder.wait_for_tasks()
        for tile in multiply_matrices(self.delta, transposed, self.rows, Axis(self.size), input_size):
            for row, column, gradient in tile.iterate_vectors():
                entry = target.shift(row, column)
                entry.store(self.builder.multiply(gradient, entry.load_vector()) if has_slopes else gradient)
        self.builder.wait_for_tasks()

    def update_parameters(self, omits_zero_rows: bool, after_tile: Callable[[], None] | None) -> None:
        """Update each tile of the weights and of the bias as soon as its gradient is complete, without waiting."""
        # With moments, the formula is too long to repeat for a whole tile.
        is_unrolled = len(self.weights.copies) == 1
        if self.term_lists:
            tiles = multiply_sparse(
                self.inputs.transpose(), self.term_lists[1], self.delta, self.size, None, omits_zero_rows
            )
        else:
            operands = self.inputs.transpose(), self.delta, self.columns, self.rows, self.size
            tiles = multiply_matrices(*operands, omits_zero_rows=omits_zero_rows)
        for tile in tiles:
            self.weights.apply_gradients(tile.iterate_vectors(is_unrolled))
            if after_tile:
                after_tile()
        ones = replace(self.builder.allocate(1), strides=(0, 0))
        ones.store(create_literal(1, self.builder.element))
        for tile in multiply_matrices(ones, self.delta, Axis(1), self.rows, self.size):
            self.bias.apply_gradients(tile.iterate_vectors(is_unrolled))


def _apply_activation(formula: Formula, z: Value, outputs: Buffer, slopes: Buffer) -> None:
    results = emit_expressions(outputs.builder, formula.outputs, {formula.inputs[0]: z})
    for buffer, result in zip((outputs, slopes), results, strict=True):
        buffer.store(buffer.builder.broadcast(result, z.lane_count))
