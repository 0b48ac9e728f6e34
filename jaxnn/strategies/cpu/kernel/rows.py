"""A step's input rows: copying them, finding the columns that are 0 in all, and prefetching the next step's."""

from collections.abc import Iterator
from dataclasses import replace

from jaxnn.strategies.cpu.kernel.builder import Buffer, Index, Value, create_literal
from jaxnn.strategies.cpu.kernel.masks import MASK_BITS, compute_masks, list_set_bits
from jaxnn.strategies.cpu.kernel.products import MAX_TILE_HEIGHT, Axis, count_tiles
from jaxnn.strategies.cpu.kernel.program import KernelInputs, Program

MIN_SPARSE_INPUTS = 64
"""From here on, zero columns are skipped. An epoch of 784-100-10 at batch 10 then ran 1.6 times as fast on MNIST, and
0.93 times on dense rows."""

MASKS_PER_ITERATION = 4
"""The search for zero columns reads this many masks' entries of a row at once: two cache lines of float32."""


def copy_vector(source: Buffer, target: Buffer, length: int) -> None:
    """Copy `length` contiguous entries, and touch nothing beyond them."""
    lane_count = min(length, 4 * source.builder.width)
    for index in source.builder.iterate(0, length - lane_count, lane_count):
        target.store(source.load(index, lane_count=lane_count), index)
    target.store(source.load(length - lane_count, lane_count=lane_count), length - lane_count)


def gather_rows(program: Program, x: Buffer, indices: Buffer, target: Buffer) -> None:
    for row in x.builder.iterate_tasks(range(program.batch_size)):
        copy_vector(x.select(indices.load(row)), target.select(row), program.input_size)
    x.builder.wait_for_tasks()


def order_columns(program: Program, a: Buffer) -> Axis:
    """List the first layer's inputs that are not 0 throughout the batch, and then the others.

    Most pixels of a drawing and most one-hot columns are 0 in a small batch. They add nothing to the
    pre-activations, and their weights have a gradient of 0.
    """
    builder, length = a.builder, program.sizes[0]
    if length < MIN_SPARSE_INPUTS:
        return Axis(length)
    total = builder.reserve_scalar("i64")
    with builder.run_once():
        order, count = _sort_columns(program, a)
        total.store(count)
    return Axis(length, order, total.load())


def _sort_columns(program: Program, a: Buffer) -> tuple[Buffer, Value]:
    """Return the order of the columns, and the number of those that are not 0."""
    builder, length = a.builder, program.sizes[0]
    masks = _mask_nonzero_columns(a, program.batch_size, length)
    order = replace(builder.reserve_matrix(1, length + MASK_BITS + MAX_TILE_HEIGHT).select(0), element="i32")

    def iterate_masks(is_inverted: bool) -> Iterator[tuple[Index, Value]]:
        for block in builder.iterate(0, -(-length // MASK_BITS)):
            mask = builder.apply("xor i8 {0}, {1}", masks.load(block), create_literal(-is_inverted, "i8"))
            yield builder.multiply_indices(block, MASK_BITS), mask

    count = list_set_bits(order, iterate_masks(is_inverted=False))
    if not program.omits_zero_updates:
        list_set_bits(order.shift(count), iterate_masks(is_inverted=True))
    # The last tile is filled with the index of a spare row of weights.
    spare_indices = builder.broadcast(create_literal(length, "i32"), MAX_TILE_HEIGHT)
    order.store(spare_indices, count if program.omits_zero_updates else length)
    return order, count


def _mask_nonzero_columns(a: Buffer, row_count: int, column_count: int) -> Buffer:
    """Return bytes with a bit for each column of `a` that is not 0 in some row."""
    builder, integer = a.builder, {"float": "i32", "double": "i64"}[a.element]
    masks = replace(builder.reserve_matrix(1, column_count).select(0), element="i8")
    lane_count = MASKS_PER_ITERATION * MASK_BITS
    bits, union = replace(a, element=integer), builder.allocate(lane_count, element=integer)
    for block in builder.iterate(0, -(-column_count // MASK_BITS), MASKS_PER_ITERATION):
        union.store(builder.broadcast(create_literal(0, integer), lane_count))
        for row in builder.iterate(0, row_count):
            entries = bits.load(row, builder.multiply_indices(block, MASK_BITS), lane_count=lane_count)
            union.store(builder.apply("or {T} {0}, {1}", union.load(lane_count=lane_count), entries))
        masks.store(compute_masks(builder, union.load(lane_count=lane_count)), block)
    # The last iteration reads past the last column: padding, the next row or the next buffer.
    last, valid_bits = masks.shift(column_count // MASK_BITS), 2 ** (column_count % MASK_BITS) - 1
    last.store(builder.apply("and i8 {0}, {1}", last.load(), create_literal(valid_bits, "i8")))
    return masks


class Prefetcher:
    """Loads the next step's rows into the cache, a few lines after each tile of the first layer's gradient.

    Without it, 784-30-10 ran at 0.7 times the speed. Rows that are in the cache already lose no time by it.
    """

    def __init__(self, program: Program, inputs: KernelInputs, step: Index, columns: Axis) -> None:
        builder = inputs.x.builder
        next_step = builder.select_minimum(builder.add_indices(step, 1), program.step_count - 1)
        self.x, self.indices, self.line = inputs.x, inputs.indices.select(next_step), builder.create_counter()
        self.lines_per_row = -(-program.input_size // builder.line_length) + 1  # a row need not be aligned
        self.row_count, self.line_count = program.batch_size, program.batch_size * self.lines_per_row
        # With zero columns, there are fewer tiles.
        dense_burst = -(-self.line_count * columns.length // count_tiles(builder, *program.sizes[:2]))
        divisor = builder.add_indices(columns.nonzero_count or columns.length, 1)
        self.burst_length = builder.add_indices(builder.apply("udiv i64 {0}, {1}", dense_burst, divisor), 1)

    def prefetch_pages(self) -> None:
        """Prefetch both ends of every row, so that their TLB misses overlap. Steps ran 1.01 to 1.14 times as fast."""
        for row in self.x.builder.iterate(0, self.row_count):
            for column in 0, self.x.strides[0] - 1:
                self.x.shift(self.indices.load(row), column).prefetch()

    def prefetch_lines(self) -> None:
        builder, start = self.x.builder, self.line.load()
        self.line.store(
            builder.select_minimum(builder.add_indices(start, self.burst_length), self.line_count)
        )
        for line in builder.iterate(start, self.line.load()):
            row, offset = (
                builder.apply(name + " i64 {0}, {1}", line, self.lines_per_row) for name in ("udiv", "urem")
            )
            lines = replace(self.x.select(self.indices.load(row)), strides=(builder.line_length,))
            lines.shift(offset).prefetch()
