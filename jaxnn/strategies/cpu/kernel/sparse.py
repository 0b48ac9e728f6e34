"""Products in which each group of the left operand's rows skips the terms that are 0 in all of them.

Most of a drawing's pixels are 0 in a few rows, and most rows are 0 in a few neighboring pixels, although a large batch
as a whole has few columns of zeros.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from jaxnn.strategies.cpu.kernel.builder import Buffer, Builder, Index, Value, create_literal
from jaxnn.strategies.cpu.kernel.masks import MASK_BITS, compute_masks, list_set_bits
from jaxnn.strategies.cpu.kernel.products import Axis, Tile, compute_tile, locate_tiles, partition_evenly

GROUP_SIZE = 4
"""The rows of a group. It divides the lanes of any vector, to which the rows are padded."""

GROUPS_PER_BLOCK = MASK_BITS // GROUP_SIZE


class TermLists(NamedTuple):
    """For each group of a matrix's rows, the `indices` of its nonzero columns, and their number in `counts`."""

    row_count: int
    term_count: int
    indices: Buffer
    counts: Buffer


def list_nonzero_terms(matrix: Buffer, row_count: int, column_count: int) -> tuple[TermLists, TermLists]:
    """Return the lists of `matrix` and of its transpose. Zeros must pad its rows to whole blocks of `MASK_BITS`."""
    builder, block_count = matrix.builder, -(-column_count // MASK_BITS)
    lists = _reserve_lists(builder, row_count, column_count)
    transposed_lists = _reserve_lists(builder, column_count, row_count)
    # For each block of columns and each row, a byte with a bit for each nonzero entry.
    masks = replace(builder.reserve_matrix(block_count, row_count + MASK_BITS), element="i8")
    for block in builder.iterate_tasks(range(block_count)):
        for row in builder.iterate(0, row_count):
            entries = matrix.load(row, builder.multiply_indices(block, MASK_BITS), lane_count=MASK_BITS)
            masks.store(compute_masks(builder, entries), block, row)
        first_group = builder.multiply_indices(block, GROUPS_PER_BLOCK)
        for offset in range(GROUPS_PER_BLOCK):
            row_masks = _iterate_row_masks(masks.select(block), offset, row_count)
            _store_list(transposed_lists, builder.add_indices(first_group, offset), row_masks)
    builder.wait_for_tasks()
    for group in builder.iterate_tasks(range(-(-row_count // GROUP_SIZE))):
        group_masks = masks.shift(0, builder.multiply_indices(group, GROUP_SIZE))
        _store_list(lists, group, _iterate_column_masks(group_masks, block_count))
    builder.wait_for_tasks()
    return lists, transposed_lists


def multiply_sparse(
    left: Buffer,
    lists: TermLists,
    right: Buffer,
    column_count: int,
    bias: Buffer | None = None,
    omits_zero_rows: bool = False,
) -> Iterator[Tile]:
    """Yield the tiles of `left @ right + bias`, like `multiply_matrices`."""
    builder, rows = right.builder, Axis(lists.row_count)
    max_width = (builder.register_count - 1) // (GROUP_SIZE + 1)
    widths = partition_evenly(-(-column_count // builder.width), max_width)
    for width, columns in locate_tiles(widths, builder.width):
        for column in builder.iterate_tasks(columns):
            for group in builder.iterate(0, -(-rows.length // GROUP_SIZE)):
                count = builder.convert_integer(lists.counts.load(group), "i64")
                with builder.branch_if(builder.is_less(0, count)) if omits_zero_rows else nullcontext():
                    sums = builder.allocate(GROUP_SIZE, width * builder.width)
                    tile = Tile(
                        rows, builder.multiply_indices(group, GROUP_SIZE), column, GROUP_SIZE, width, sums
                    )
                    terms = Axis(lists.term_count, lists.indices.select(group), count)
                    compute_tile(tile, left, right.shift(0, column), terms, bias)
                    yield tile


def _reserve_lists(builder: Builder, row_count: int, term_count: int) -> TermLists:
    """Indices are written `MASK_BITS` at a time, and groups for whole blocks, so both axes have spare entries."""
    group_count = (row_count + MASK_BITS) // GROUP_SIZE
    shapes = (group_count, term_count + MASK_BITS), (1, group_count)
    indices, counts = (replace(builder.reserve_matrix(*shape), element="i32") for shape in shapes)
    return TermLists(row_count, term_count, indices, counts.select(0))


def _iterate_row_masks(masks: Buffer, group_offset: int, row_count: int) -> Iterator[tuple[Index, Value]]:
    """Yield each block's first row, and which of its rows are nonzero in one group of the columns of `masks`."""
    builder = masks.builder
    group_bits = create_literal((2**GROUP_SIZE - 1) << group_offset * GROUP_SIZE, "i8")
    for row in builder.iterate(0, row_count, MASK_BITS):
        bits = builder.apply("and {T} {0}, {1}", masks.load(row, lane_count=MASK_BITS), group_bits)
        yield row, compute_masks(builder, bits)


def _iterate_column_masks(masks: Buffer, block_count: int) -> Iterator[tuple[Index, Value]]:
    """Yield each block's first column, and which of its columns are nonzero in the first group of rows."""
    builder = masks.builder
    for block in builder.iterate(0, block_count):
        row_masks = (masks.load(block, row) for row in range(GROUP_SIZE))
        mask = reduce(partial(builder.apply, "or {T} {0}, {1}"), row_masks)
        yield builder.multiply_indices(block, MASK_BITS), mask


def _store_list(lists: TermLists, group: Index, masks: Iterator[tuple[Index, Value]]) -> None:
    count = list_set_bits(lists.indices.select(group), masks)
    lists.counts.store(lists.counts.builder.convert_integer(count, "i32"), group)
