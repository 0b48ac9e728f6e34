"""Writing one function in LLVM's IR. A Python `for` or `with` runs once, and emits a loop or a branch."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

LLVM_TYPES = {"float32": "float", "float64": "double", "int32": "i32", "int64": "i64", "bool": "i1"}
CACHE_LINE_BYTES = 64


class Value(NamedTuple):
    """A register or a literal: a scalar of the LLVM type `element`, or a vector of `lane_count` of them."""

    text: str
    element: str
    lane_count: int = 1


type Index = Value | int


def create_literal(number: float, element: str) -> Value:
    """Write a scalar constant. LLVM spells a float by its bits as a double."""
    if element not in ("float", "double"):
        return Value(str(int(number)), element)
    rounded = np.float32(number) if element == "float" else number
    return Value(f"0x{struct.pack('>d', rounded).hex()}", element)


def format_type(element: str, lane_count: int) -> str:
    return f"<{lane_count} x {element}>" if lane_count > 1 else element


class Registers(NamedTuple):
    """A CPU's vector registers: the size of each in bytes, and their number."""

    size: int
    total: int


class Builder:
    """The body of a function on numbers of one floating-point `dtype`. A vector has `width` lanes."""

    def __init__(self, registers: Registers, dtype: np.dtype) -> None:
        self.element, self.register_count = LLVM_TYPES[dtype.name], registers.total
        self.width, self.line_length = registers.size // dtype.itemsize, CACHE_LINE_BYTES // dtype.itemsize
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.constants: set[str] = set()
        self.workspace_size = 0
        self._names = (f"v{number}" for number in count())

    def emit(self, instruction: str, element: str, lane_count: int = 1) -> Value:
        """Append an instruction, and return its result."""
        result = Value(f"%{next(self._names)}", element, lane_count)
        self.lines.append(f"{result.text} = {instruction}")
        return result

    def apply(self, template: str, *operands: Index, element: str | None = None) -> Value:
        """Emit an elementwise instruction. Scalars are broadcast if any operand is a vector.

        `template` has a numbered field for each operand, `T` for the last one's type, `R` for the result's, and
        `B` for a condition's. The result has the last operand's `element`, unless another is given.
        """
        values = [create_literal(each, "i64") if isinstance(each, int) else each for each in operands]
        lane_count, element = max(value.lane_count for value in values), element or values[-1].element
        elements = {"T": values[-1].element, "R": element, "B": "i1"}
        types = {field: format_type(each, lane_count) for field, each in elements.items()}
        texts = [self.broadcast(value, lane_count).text for value in values]
        return self.emit(template.format(*texts, **types), element, lane_count)

    def fill_vector(self, number: float) -> Value:
        return self.broadcast(create_literal(number, self.element))

    def multiply(self, left: Value, right: Value) -> Value:
        return self.apply("fmul {T} {0}, {1}", left, right)

    def add_indices(self, left: Index, right: Index) -> Value:
        return self.apply("add nsw i64 {0}, {1}", left, right)

    def multiply_indices(self, left: Index, right: Index) -> Value:
        return self.apply("mul i64 {0}, {1}", left, right)

    def select_minimum(self, left: Index, right: Index) -> Value:
        return self.apply("call i64 @llvm.umin(i64 {0}, i64 {1})", left, right)

    def convert_integer(self, value: Index, element: str) -> Value:
        """Convert an index to `"i32"`, or widen a flag or an unsigned integer to `element`."""
        is_index = isinstance(value, int) or value.element == "i64"
        return self.apply(("trunc" if is_index else "zext") + " {T} {0} to {R}", value, element=element)

    def is_less(self, left: Index, right: Index) -> Value:
        return self.apply("icmp slt {T} {0}, {1}", left, right, element="i1")

    def broadcast(self, value: Value, lane_count: int | None = None) -> Value:
        """Return a vector with a scalar in every lane. A vector is returned unchanged."""
        lane_count = lane_count or self.width
        if value.lane_count == lane_count:
            return value
        if not value.text.startswith("%"):
            return Value(f"splat ({value.element} {value.text})", value.element, lane_count)
        vector_type = format_type(value.element, lane_count)
        instruction = f"insertelement {vector_type} poison, {value.element} {value.text}, i32 0"
        first_lane = self.emit(instruction, value.element, lane_count)
        return self.shuffle(first_lane, first_lane, [0] * lane_count)

    def shuffle(self, left: Value, right: Value, lanes: list[int]) -> Value:
        """Select `lanes` from the concatenation of two vectors."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.apply("shufflevector {T} {0}, {T} {1}, " + mask, left, right)

    def allocate(self, *shape: int, element: str | None = None) -> Buffer:
        """Reserve a small array on the stack. LLVM keeps it in registers if all its indices are constants."""
        name, element = f"%{next(self._names)}", element or self.element
        self.allocations.append(f"{name} = alloca [{math.prod(shape)} x {element}], align 64")
        return Buffer.create(self, name, shape, element)

    def create_counter(self, start: Index = 0) -> Buffer:
        counter = self.allocate(1, element="i64")
        counter.store(self.add_indices(start, 0))
        return counter

    def reserve_scalar(self, element: str) -> Buffer:
        """Reserve a number in `%workspace`, where every thread sees it, on its own cache line."""
        return replace(self._reserve(self.line_length, (1,)), element=element)

    def reserve_matrix(self, row_count: int, column_count: int) -> Buffer:
        """Reserve a matrix in `%workspace`, which starts as zeros. Both axes are padded to whole vectors."""
        stride = self.round_to_vectors(column_count)
        if stride > self.line_length:
            # A stride of 2ⁿ cache lines would crowd a column into a few cache sets: 128 neurons took a tenth longer.
            line_count = -(-column_count // self.line_length)
            stride = self.line_length * (line_count + (line_count % 4 == 0))
        return self._reserve(self.round_to_vectors(row_count) * stride, (stride, 1))

    def reserve_panels(self, row_count: int, column_count: int) -> Buffer:
        """Reserve a matrix in which each column of vectors is contiguous. A column's index must start a vector."""
        stride = self.round_to_vectors(row_count) + 2  # for the same reason, not a multiple of 2ⁿ cache lines
        return self._reserve(self.round_to_vectors(column_count) * stride, (self.width, stride))

    def _reserve(self, size: int, strides: tuple[int, ...]) -> Buffer:
        name = f"%{next(self._names)}"
        self.allocations.append(
            f"{name} = getelementptr {self.element}, ptr %workspace, i64 {self.workspace_size}"
        )
        self.workspace_size += size
        return Buffer(self, name, strides, self.element)

    def round_to_vectors(self, length: int) -> int:
        return length + -length % self.width

    def iterate(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """Emit a loop over `range(start, stop, step)`, or only its body if that is known to run once."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield from range(start, stop, step)
            return
        counter, name = self.create_counter(start), next(self._names)
        with self.branch_if(self.is_less(start, stop)):
            self.lines += [f"br label %{name}.body", f"{name}.body:"]
            index = counter.load()
            yield index
            counter.increment(step)
            has_more = self.is_less(counter.load(), stop)
            self.lines += [f"br i1 {has_more.text}, label %{name}.body, label %{name}.end", f"{name}.end:"]

    def iterate_buffers(self, *sequences: list[Buffer]) -> Iterator[list[Buffer]]:
        """Emit a loop over `zip(*sequences)`. The buffers of a sequence must differ only in their origins."""
        origins = self.allocate(len(sequences), len(sequences[0]), element="ptr")
        for row, sequence in enumerate(sequences):
            for index, buffer in enumerate(sequence):
                origins.store(Value(buffer.pointer, "ptr"), row, index)
        for position in self.iterate(0, len(sequences[0])):
            yield [
                replace(sequence[0], pointer=origins.load(row, position).text)
                for row, sequence in enumerate(sequences)
            ]

    def iterate_tasks(self, indices: range) -> Iterator[Index]:
        """Emit a loop whose iterations are tasks. All those between two `wait_for_tasks` may run at once.

        A task contains neither tasks nor waits.
        """
        return self.iterate(indices.start, indices.stop, indices.step)

    def wait_for_tasks(self) -> None:
        """Let the later tasks depend on the earlier ones. With one thread, they run in order anyway."""

    @contextmanager
    def run_once(self) -> Iterator[None]:
        """Emit a block as one task, and wait for it."""
        for _ in self.iterate_tasks(range(1)):
            yield
        self.wait_for_tasks()

    @contextmanager
    def branch_if(self, condition: Value) -> Iterator[None]:
        """Emit a block that runs only if `condition` is true."""
        name = next(self._names)
        self.lines += [f"br i1 {condition.text}, label %{name}.then, label %{name}.end", f"{name}.then:"]
        yield
        self.lines += [f"br label %{name}.end", f"{name}.end:"]


@dataclass(frozen=True)
class Buffer:
    """A strided view of memory. Omitted trailing indices are 0, and a vector lies along the last axis."""

    builder: Builder
    pointer: str
    strides: tuple[int, ...]
    element: str

    @staticmethod
    def create(builder: Builder, pointer: str, shape: tuple[int, ...], element: str) -> Buffer:
        """View a row-major array."""
        return Buffer(
            builder, pointer, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), element
        )

    def shift(self, *indices: Index) -> Buffer:
        """Move the origin to `indices`."""
        pointer = self.pointer
        for index, stride in zip(indices, self.strides, strict=False):
            template = f"getelementptr [{stride} x {self.element}], ptr {pointer}, {{T}} {{0}}"
            pointer = pointer if index == 0 else self.builder.apply(template, index, element="ptr").text
        return replace(self, pointer=pointer)

    def select(self, *indices: Index) -> Buffer:
        """Index the leading axes."""
        return replace(self.shift(*indices), strides=self.strides[len(indices) :])

    def transpose(self) -> Buffer:
        return replace(self, strides=self.strides[::-1])

    def load(self, *indices: Index, lane_count: int = 1, is_volatile: bool = False) -> Value:
        """Read a scalar or a vector. LLVM neither removes nor moves a volatile load."""
        instruction = f"load {'volatile' * is_volatile} {format_type(self.element, lane_count)}"
        return self.builder.emit(
            f"{instruction}, ptr {self.shift(*indices).pointer}, align 1", self.element, lane_count
        )

    def load_vector(self, *indices: Index) -> Value:
        return self.load(*indices, lane_count=self.builder.width)

    def store(self, value: Value, *indices: Index) -> None:
        value_type, pointer = format_type(self.element, value.lane_count), self.shift(*indices).pointer
        self.builder.lines.append(f"store {value_type} {value.text}, ptr {pointer}, align 1")

    def store_vector(self, value: Value, *indices: Index) -> None:
        self.store(self.builder.broadcast(value), *indices)

    def increment(self, amount: Index) -> None:
        self.store(self.builder.add_indices(self.load(), amount))

    def add_product(self, left: Value, right: Value, *indices: Index) -> None:
        """Add `left` times `right` to a vector."""
        template = "call {T} @llvm.fmuladd({T} {0}, {T} {1}, {T} {2})"
        self.store(self.builder.apply(template, left, right, self.load_vector(*indices)), *indices)

    def prefetch(self) -> None:
        """Start loading the origin's cache line."""
        self.builder.lines.append(f"call void @llvm.prefetch(ptr {self.pointer}, i32 0, i32 2, i32 1)")


def copy_matrix(source: Buffer, target: Buffer, row_count: int, column_count: int) -> None:
    """Copy between any strides, by a call of `@copy_matrix` in body.ll, so that the loops are compiled once."""
    views = [f"ptr {view.pointer}, i64 {view.strides[0]}, i64 {view.strides[1]}" for view in (source, target)]
    if row_count and column_count:
        source.builder.lines.append(
            f"call void @copy_matrix({', '.join(views)}, i64 {row_count}, i64 {column_count})"
        )
