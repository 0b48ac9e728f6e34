"""The entry points for tables: a file as a table, and a table as a data set with a target."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxnn._utils.formatting import format_list, quote_value
from jaxnn.data.dataset import Dataset
from jaxnn.data.schema import InputSchema, ReadOptions
from jaxnn.data.tabular.dataframes import as_table
from jaxnn.data.tabular.files import read_file
from jaxnn.data.tabular.formats import describe_invalid_cells, has_distinct_numerals, infer_format
from jaxnn.data.tabular.parsing import ValueFormat, parse_column
from jaxnn.data.tabular.pixels import find_label_column
from jaxnn.data.tabular.table import Table
from jaxnn.data.tabular.target_column import describe_spellings, read_targets
from jaxnn.data.tasks import Task
from jaxnn.errors import InputError


def read_table(
    path: str | os.PathLike[str], schema: InputSchema | None = None, options: ReadOptions | None = None
) -> Table:
    """Read the table in a file.

    Args:
        path: A file of delimited text, Parquet or ARFF, or a workbook.
        schema: The inputs of the model that the rows are for. The file is then read as its training file was.
        options: Overrides of what is inferred.

    Returns:
        The table. For a model of pictures, it has no label column.

    Raises:
        InputError: If the file cannot be read as a table, or does not have the model's columns.
    """
    table = load_table(Path(path), schema, options or ReadOptions())
    label_name = find_label_column(table, schema) if schema else None
    return table if label_name is None else table.drop_columns([label_name])


def load_table(source: Any, schema: InputSchema | None, options: ReadOptions) -> Table:
    """Return the table in a file or in memory, with the model's column names. See `read_table`."""
    if not isinstance(source, str | os.PathLike):
        options.check_applicable("a table in memory", "decimal", "date_order", "max_year")
        table = as_table(source).match_schema(schema)
        return table if options == ReadOptions() else replace(table, options=options)
    try:
        return read_file(Path(source), schema, options).match_schema(schema)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}. Check the path.") from error
    except InputError as error:
        raise InputError(f"Cannot read {source}. {error}") from error


def table_dataset(
    source: Any,
    *,
    target: str | int | None = None,
    task: Task | None = None,
    ignore: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    numeric: Sequence[str | int] = (),
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    date_order: str | None = None,
    sheet: str | int | None = None,
    max_year: int | None = None,
    schema: InputSchema | None = None,
) -> Dataset:
    """Read a table as a data set. Columns are given by name or by position from 1.

    >>> data = table_dataset({"age": [31, 45, 52], "paid": ["yes", "no", "YES"]})
    >>> data.task, data.inputs.names, data.targets.tolist()
    ('classification', ('age',), ['yes', 'no', 'yes'])

    Args:
        source: A path, a DataFrame, an Arrow table, a mapping of columns, or a list of records or rows.
        target: The target column. The default is the model's, or else the last.
        task: "classification" or "regression". By default it is inferred from the targets.
        ignore: Columns that are not inputs.
        categorical: Columns that are categories whatever they hold.
        numeric: Columns that are numbers, even if they resemble identifiers or categories.
        encoding: The text encoding, such as "cp1250".
        delimiter: A character, or "comma", "semicolon", "tab", "space" or "none".
        decimal: The decimal mark, "." or ",".
        header: Whether there is a row of column names.
        date_order: "day-first" or "month-first".
        sheet: A workbook's sheet, by name or by position from 1.
        max_year: The latest year that a two-digit year stands for.
        schema: The `input_schema` of the trained encoder that the rows are for.

    Returns:
        The rows that have a target, with notes on how they were read.

    Raises:
        InputError: If the table cannot be read, a column does not exist, or the target is unusable.
    """
    table = load_table(
        source, schema, ReadOptions(encoding, delimiter, decimal, header, date_order, sheet, max_year)
    )
    return build_table_dataset(
        get_source_name(source), table, target, task, ignore, categorical, numeric, schema
    )


def get_source_name(source: Any) -> str:
    """Return the name of the data set that is read from `source`."""
    return Path(source).name if isinstance(source, str | os.PathLike) else "table"


def build_table_dataset(
    name: str,
    table: Table,
    target: str | int | None,
    task: Task | None,
    ignore: Sequence[str | int],
    categorical: Sequence[str | int],
    numeric: Sequence[str | int],
    schema: InputSchema | None,
    roles: Mapping[str, str] | None = None,
) -> Dataset:
    """Split `table` into inputs and targets.

    `roles` maps the columns that cannot be the target to the option that names each. The other arguments are
    those of `table_dataset`.
    """
    roles = roles or {}
    if target is None and schema and schema.layout and schema.layout.target:
        target = schema.layout.target
        if not table.restore_index([target]).match_columns([target]):
            raise InputError(f"The table has no column {quote_value(target)}, the model's target. Add it.")
    table = table.restore_index([target])
    if len(table.names) < 2:
        raise InputError(
            f"The table has the single column {quote_value(table.names[0])}, but needs inputs and a target. "
            "If it has more, pass delimiter= (--delimiter)."
        )
    table = replace(
        table,
        ignored=table.ignored | _find_columns(table, ignore),
        categorical=table.categorical | _find_columns(table, categorical),
        numeric=table.numeric | _find_columns(table, numeric),
    )
    if names := sorted(table.numeric & table.categorical):
        raise InputError(
            f"Column {format_list(names)} is listed in both numeric and categorical. Choose one."
        )
    if target is None:
        candidates = table.drop_columns(roles).names or table.names
        target = find_label_column(table.drop_columns(table.ignored), schema) or candidates[-1]
    target_name = table.find_column(target)
    if target_name in roles:
        raise InputError(
            f"Column {quote_value(target_name)} is the target, so it cannot also be {roles[target_name]}. "
            "Choose another column for one of them."
        )
    if target_name in table.ignored:
        raise InputError(
            f"Column {quote_value(target_name)} is the target, so it cannot be ignored. Choose another target."
        )
    column = read_targets(table, target_name, task, is_training=schema is None)
    layout = replace(table.layout, target=target_name, target_unit=column.unit)
    inputs = replace(table[column.present_mask].drop_columns([target_name]), layout=layout)
    notes = (*table.notes, *column.notes, *(_describe_irregular_cells(inputs) if schema is None else ()))
    return Dataset(name, inputs, column.targets, column.task, None, target_name, notes)


def _find_columns(table: Table, columns: Sequence[str | int]) -> frozenset[str]:
    return frozenset(map(table.find_column, [columns] if isinstance(columns, str | int) else columns))


def _describe_irregular_cells(table: Table) -> list[str]:
    """Return notes on invalid cells, cells that contradict their column's format, and merged spellings."""
    notes = []
    for name, cells in table.columns.items():
        if name in table.ignored or name in table.categorical:
            continue
        numbers = cells.get_numbers(cells.decimal)
        if table.layout.decimal and numbers.units is None and not numbers.invalid_mask.any():
            if name not in table.numeric and has_distinct_numerals(
                table, name, ValueFormat(decimal=cells.decimal)
            ):
                notes += describe_spellings(name, cells.get_levels())
        elif value_format := infer_format(table, name):
            notes += describe_invalid_cells(
                table, name, parse_column(table, name, value_format), value_format.kind
            )
        else:
            notes += describe_spellings(name, cells.get_levels())
    return notes
