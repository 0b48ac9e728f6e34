"""Plain values that tell a reader how to read: the user's overrides and a trained model's input schema."""

import codecs
from dataclasses import asdict, dataclass
from typing import Literal

from jaxnn.errors import InputError

type DateOrder = Literal["day-first", "month-first"]

DATE_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")
# Differences of numbers up to this magnitude cannot overflow.
MAX_MAGNITUDE = 1e300

_DELIMITER_BY_NAME = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "none": ""}


@dataclass(frozen=True)
class ReadOptions:
    """Overrides of what the table reader infers. None means that the value is inferred.

    Attributes:
        encoding: The name of a text encoding, such as "cp1250".
        delimiter: One ASCII character, or "comma", "semicolon", "tab", "space" (runs of whitespace) or
            "none" (a single column).
        decimal: The decimal mark, "." or ",".
        header: Whether the table starts with a row of column names.
        date_order: "day-first" or "month-first", for dates such as 01/02/2024.
        sheet: A workbook's sheet, by name or by position from 1.
        max_year: The latest year that a two-digit year stands for.

    Raises:
        InputError: If a value is not one of these.
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    date_order: str | None = None
    sheet: str | int | None = None
    max_year: int | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, UnicodeError) as error:
                raise InputError(
                    f"encoding={self.encoding!r} is not a text encoding. Use a name such as utf-8 or cp1250."
                ) from error
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        if self.delimiter is not None:
            delimiter = _DELIMITER_BY_NAME.get(self.delimiter, str(self.delimiter).replace("\\t", "\t"))
            if len(delimiter) > 1 or not delimiter.isascii() or delimiter in ('"', "\n", "\r", "\0"):
                raise InputError(
                    f"delimiter={self.delimiter!r} must be one ASCII character other than a quote or a line "
                    f"break, or one of {', '.join(_DELIMITER_BY_NAME)}."
                )
            object.__setattr__(self, "delimiter", delimiter)
        if self.max_year is not None and self.max_year not in range(1100, 10_000):
            raise InputError(f"max_year={self.max_year!r} must be a year from 1100 to 9999, such as 2025.")
        choices = {"decimal": (".", ","), "header": (True, False), "date_order": DATE_ORDERS}
        for name, (first, second) in choices.items():
            if getattr(self, name) not in (None, first, second):
                raise InputError(f"{name}={getattr(self, name)!r} must be {first!r} or {second!r}.")

    def check_applicable(self, source: str, *applicable_names: str) -> None:
        """Raise InputError if an override is set that is not among the `applicable_names` for `source`."""
        for name, value in asdict(self).items():
            if value is not None and name not in applicable_names:
                raise InputError(f"{name}={value!r} does not apply to {source}. Omit it.")


@dataclass(frozen=True)
class TableLayout:
    """How a table was stored. A model keeps it in order to read later files in the same way.

    Attributes:
        names: The column names in stored order, including the target's.
        header: Whether the names came from a header.
        separator: The delimiter; empty unless the table came from a text file with several columns.
        decimal: The file's decimal mark; empty if the file did not show it.
        target: The name of the target column.
        encoding: The text encoding; empty unless the table came from a text file.
        unit_row: The cells of the row of units that was skipped under the header, if there was one. None in
            a version 1 model file, which does not record it.
        sheet: The name of the sheet; empty unless the table came from a workbook.
        target_unit: The unit or currency of the target, or "".
        group_column: The column that held the groups, or "".
        weight_column: The column that held the sample weights, or "".
    """

    names: tuple[str, ...]
    header: bool = True
    separator: str = ""
    decimal: str = "."
    target: str | None = None
    encoding: str = ""
    unit_row: tuple[str, ...] | None = ()
    sheet: str = ""
    target_unit: str = ""
    group_column: str = ""
    weight_column: str = ""

    def get_positional_names(self, column_count: int) -> tuple[str, ...] | None:
        """Return the names of `column_count` unnamed columns, or None if no selection has that many.

        The selections are all columns, all but the target, and all but the target, groups and weights.
        """
        for omitted in ((), (self.target,), (self.target, self.group_column, self.weight_column)):
            if len(names := tuple(name for name in self.names if name not in omitted)) == column_count:
                return names
        return None

    def describe(self) -> dict[str, str | bool]:
        """Return how the file was read, keyed by the name of the option that overrides each value."""
        if not (self.encoding or self.sheet):
            return {}
        delimiter_names = {value: name for name, value in _DELIMITER_BY_NAME.items()}
        description: dict[str, str | bool] = {
            "sheet": self.sheet,
            "encoding": self.encoding,
            "delimiter": self.encoding and delimiter_names.get(self.separator, self.separator),
            "decimal": self.decimal,
            "header": self.header,
        }
        return {name: value for name, value in description.items() if value != ""}


@dataclass(frozen=True)
class ColumnSchema:
    """A table column that a model reads.

    Attributes:
        name: The column's name in the training table.
        levels: The normalized values of a categorical column; None for numbers, dates and times.
    """

    name: str
    levels: frozenset[str] | None = None


@dataclass(frozen=True)
class InputSchema:
    """The inputs of a trained model, as `encoder.input_schema` gives them to a reader.

    A model of pictures has a `picture_shape`, a model of tables has a `layout`, and a model of numeric
    arrays has neither. Readers take `schema=None` when they read training data.

    Attributes:
        picture_shape: (height, width) or (height, width, channels).
        is_normalized: Whether pictures are size-normalized and centred as in MNIST.
        layout: How the training table was stored.
        columns: The table columns that the model reads.
        input_size: The number of network inputs.
    """

    picture_shape: tuple[int, ...] | None = None
    is_normalized: bool = False
    layout: TableLayout | None = None
    columns: tuple[ColumnSchema, ...] = ()
    input_size: int = 0
