"""A table: named columns of cells, and a selection of their rows. This module does not import Arrow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jaxnn._utils.formatting import format_count, format_list, normalize_text, quote_value
from jaxnn.data.schema import InputSchema, ReadOptions, TableLayout
from jaxnn.errors import InputError

if TYPE_CHECKING:
    from jaxnn.data.tabular.cells import Cells

MAX_COLUMN_COUNT = 20_000
MAX_CELL_COUNT = 500_000_000
MAX_FILE_BYTES = 2_000_000_000

_MAX_CITED_COUNT = 3


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A selection of the rows of stored columns. Selections share the columns, so each is parsed once.

    Attributes:
        columns: The stored cells by column name.
        row_indices: The selected rows.
        row_numbers: The number that a spreadsheet shows for each stored row.
        layout: How the table was stored.
        notes: What the reader skipped or inferred.
        options: The user's overrides.
        ignored: The columns that the user excluded.
        categorical: The columns that the user declared categorical.
        numeric: The columns that the user declared numeric.
        index_columns: The named levels of a pandas index, which are not inputs.
        training_layout: The layout of a model's training table, once `match_schema` has been applied.
        time_column: The column that orders the rows for splitting, or "".
    """

    columns: dict[str, Cells]
    row_indices: np.ndarray
    row_numbers: np.ndarray
    layout: TableLayout
    notes: tuple[str, ...] = ()
    options: ReadOptions = ReadOptions()
    ignored: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    index_columns: dict[str, Cells] = field(default_factory=dict)
    training_layout: TableLayout | None = None
    time_column: str = ""

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, selection: np.ndarray | slice) -> Table:
        return replace(self, row_indices=np.atleast_1d(self.row_indices[selection]))

    def __repr__(self) -> str:
        return f"Table({format_count(len(self), 'row')}: {format_list(self.names)})"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The column names, in order."""
        return tuple(self.columns)

    def get_text(self, column: str | int) -> list[str]:
        """Return the selected cells of a column, or of a named index, as they were written."""
        cells = self.index_columns.get(str(column)) or self.columns[self.find_column(column)]
        return cells.get_text(self.row_indices)

    def get_row_numbers(self) -> np.ndarray:
        """Return the number that a spreadsheet shows for each selected row."""
        return self.row_numbers[self.row_indices]

    def find_column(self, column: str | int) -> str:
        """Return the name of a column given by name, in any letter case, or by position from 1.

        Raises:
            InputError: If there is no such column.
        """
        if isinstance(column, str) and (matches := self.match_columns([column])):
            return matches[column]
        if str(column).strip().isdecimal() and 1 <= int(column) <= len(self.columns):
            return self.names[int(column) - 1]
        raise InputError(
            f"The table has no column {quote_value(column)}. Give a position from 1 to {len(self.columns)}, "
            f"or one of {format_list(self.names, 20)}."
        )

    def match_columns(self, names: Sequence[str]) -> dict[str, str]:
        """Map each of `names` that the table has, ignoring letter case and spacing, to the table's name."""
        matches = {name: name for name in names if name in self.columns}
        if len(matches) < len(names):
            unmatched = {normalize_text(name): name for name in reversed(self.names) if name not in matches}
            keys = {name: normalize_text(name) for name in names if name not in matches}
            matches |= {name: unmatched[key] for name, key in keys.items() if key in unmatched}
        return matches

    def restore_index(self, names: Iterable[object]) -> Table:
        """Return the table with the index levels among `names` as its first columns."""
        restored = {name: self.index_columns[name] for name in map(str, names) if name in self.index_columns}
        return replace(self, columns=restored | self.columns) if restored else self

    def drop_columns(self, names: Iterable[str]) -> Table:
        """Return the table without the columns `names`."""
        dropped = set(names)
        return replace(self, columns={name: self.columns[name] for name in self.names if name not in dropped})

    def match_schema(self, schema: InputSchema | None) -> Table:
        """Return the table with a model's column names, assigned by position if either side has no header.

        Raises:
            InputError: If columns match by position and their number differs from the model's.
        """
        if schema is None or (layout := schema.layout) is None:
            return self
        table = replace(self, training_layout=layout).restore_index(column.name for column in schema.columns)
        if self.layout.header and (layout.header or self.match_columns(layout.names)):
            return table
        if (names := layout.get_positional_names(len(self.columns))) is None:
            raise InputError(
                f"Without a header to match, the rows must hold the model's columns in order: "
                f"{format_list(layout.names, 20)}{', with or without the target' if layout.target else ''}. "
                f"These rows have {format_count(len(self.columns), 'column')}."
            )
        columns = dict(zip(names, self.columns.values(), strict=True))
        return replace(table, columns=columns, layout=replace(self.layout, names=names, header=True))

    def format_cells(self, name: str, mask: np.ndarray) -> str:
        """Quote the first cells that `mask` selects in column `name`, each with its row number."""
        indices = np.sort(self.row_indices[mask])
        cited = indices[:_MAX_CITED_COUNT]
        cells = zip(self.columns[name].get_text(cited), self.row_numbers[cited], strict=True)
        suffix = f" and {len(indices) - len(cited):,} more" if len(indices) > len(cited) else ""
        return ", ".join(f"{quote_value(cell)} in row {number}" for cell, number in cells) + suffix

    def describe_cells(self, name: str, mask: np.ndarray) -> str:
        """Return the start of a message about the cells that `mask` selects in column `name`."""
        return f"Column {quote_value(name)} has {self.format_cells(name, mask)}"


def make_unique_names(header_cells: Sequence[str]) -> tuple[str, ...]:
    """Return column names with whitespace collapsed, and with empty and repeated names made unique.

    >>> make_unique_names([" a", "", "a"])
    ('a', 'column 2', 'a (3)')
    """
    check_column_count(len(header_cells))
    names: dict[str, None] = {}
    for position, text in enumerate(header_cells, 1):
        name = " ".join(text.split()) or f"column {position}"
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return tuple(names)


def check_column_count(column_count: int) -> None:
    """Raise InputError if `column_count` exceeds the limit."""
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"The table has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}. "
            "Pass data this wide as arrays in an .npz file."
        )


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise InputError if a Parquet file of this size exceeds a limit."""
    check_column_count(column_count)
    if row_count * column_count > MAX_CELL_COUNT:
        raise InputError(
            f"It has {row_count:,} × {column_count:,} cells, and the limit is {MAX_CELL_COUNT:,}. Use fewer rows."
        )


def check_byte_count(byte_count: int) -> None:
    """Raise InputError if a text file or an unpacked workbook of this size exceeds the limit."""
    if byte_count > MAX_FILE_BYTES:
        raise InputError(f"It has {byte_count:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Use fewer rows.")
