"""Bit masks of the entries that are not 0, and their conversion to lists of indices."""

from collections.abc import Iterator

from jaxnn.strategies.cpu.kernel.builder import Buffer, Builder, Index, Value, format_type

MASK_BITS = 8

BIT_INDEX_TABLE = '@bit_indices = internal constant [2048 x i8] c"{}"\n'.format(
    "".join(
        f"\\0{bit}" for mask in range(256) for bit in sorted(range(8), key=lambda bit: -(mask >> bit & 1))
    )
)
"""For each mask, the indices of its bits, with the set ones first."""


def compute_masks(builder: Builder, vector: Value) -> Value:
    """Return a byte for each `MASK_BITS` lanes of `vector`, with a bit for each lane that is not 0."""
    comparison = "fcmp une" if vector.element == builder.element else "icmp ne"
    flags = builder.apply(comparison + " {T} {0}, zeroinitializer", vector, element="i1")
    byte_count = vector.lane_count // MASK_BITS
    instruction = f"bitcast <{vector.lane_count} x i1> {flags.text} to {format_type('i8', byte_count)}"
    return builder.emit(instruction, "i8", byte_count)


def list_set_bits(indices: Buffer, masks: Iterator[tuple[Index, Value]]) -> Value:
    """For each start and mask, append the start plus the index of each set bit, and return the list's length.

    There is no branch, so up to `MASK_BITS` entries of `indices` after the list are overwritten.
    """
    builder, count = indices.builder, indices.builder.create_counter()
    builder.constants.add(BIT_INDEX_TABLE)
    for start, mask in masks:
        bits = builder.convert_integer(mask, "i64")
        offsets = Buffer(builder, "@bit_indices", (MASK_BITS,), "i8").load(bits, lane_count=MASK_BITS)
        operands = (builder.convert_integer(each, "i32") for each in (offsets, start))
        indices.store(builder.apply("add {T} {0}, {1}", *operands), count.load())
        count.increment(builder.apply("call i64 @llvm.ctpop(i64 {0})", bits))
    return count.load()
