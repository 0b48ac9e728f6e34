"""The groups, times and sample weights of rows. Each is a column of the table, or an array that is read as one."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from jaxnn._utils.formatting import format_count, quote_value
from jaxnn.data.dataset import Dataset
from jaxnn.data.schema import InputSchema
from jaxnn.data.tabular.dataframes import as_table
from jaxnn.data.tabular.formats import infer_format
from jaxnn.data.tabular.parsing import parse_column
from jaxnn.data.tabular.table import Table
from jaxnn.errors import InputError


class RoleColumn(NamedTuple):
    """The column `name` of `table`, which has a row for each row of the data."""

    table: Table
    name: str


def find_role_columns(
    table: Table, roles: Mapping[str, Any], schema: InputSchema | None
) -> tuple[Table, dict[str, RoleColumn], dict[str, str]]:
    """Find the values of the options `roles`, and by default the sample weights that the model was trained with.

    Returns:
        The table with its group and weight columns excluded from the inputs, the values of each option, and
        the option that names each of the table's columns.

    Raises:
        InputError: If a column does not exist, or an array does not have a value for each row.
    """
    weight_name = schema.layout.weight_column if schema and schema.layout else ""
    if weight_name and "sample_weight" not in roles:
        if table.restore_index([weight_name]).match_columns([weight_name]):
            roles = {**roles, "sample_weight": weight_name}
        else:
            note = f"The table has no column {quote_value(weight_name)}, so its rows are weighted equally."
            table = replace(table, notes=(*table.notes, note))
    columns, names = {}, {}
    for role, value in roles.items():
        if isinstance(value, str | Integral):
            indexed = table.restore_index([value])
            names[role] = indexed.find_column(value if isinstance(value, str) else int(value))
            columns[role] = RoleColumn(indexed, names[role])
        else:
            columns[role] = convert_role_array(role, value, len(table))
    group_name, weight_name = names.get("group", ""), names.get("sample_weight", "")
    layout = replace(table.layout, group_column=group_name, weight_column=weight_name)
    ignored = table.ignored | {group_name, weight_name} - {""}
    table = replace(table, layout=layout, ignored=ignored, time_column=names.get("time", ""))
    return table, columns, {name: role for role, name in names.items()}


def convert_role_array(role: str, values: Any, *row_counts: int) -> RoleColumn:
    """Convert the array that was given for the option `role`, whose length must be among `row_counts`."""
    if isinstance(values, str | Integral):
        raise InputError(
            f"{role}={values!r} names a column, and this data is not read from a table. "
            "Omit it, or in Python pass an array with a value for each row."
        )
    length = len(values) if hasattr(values, "__len__") and getattr(values, "ndim", 1) == 1 else None
    if length not in row_counts or isinstance(values, Mapping | set) or np.ndim(next(iter(values))):
        found = (
            "is neither" if length is None or length in row_counts else f"has {format_count(length, 'value')}"
        )
        raise InputError(
            f"{role} must be one column, or a flat array with a value for each of the {row_counts[0]:,} rows, "
            f"but this {type(values).__name__} {found}."
        )
    return RoleColumn(as_table({role: np.asarray(values) if hasattr(values, "device") else values}), role)


def attach_roles(dataset: Dataset, columns: Mapping[str, RoleColumn], rows: np.ndarray | slice) -> Dataset:
    """Set the groups, times and weights of `dataset` from the `rows` of `columns`. Drop rows with no time.

    Raises:
        InputError: If the times cannot be ordered, or a weight is missing, negative or not a number.
    """
    columns = {role: RoleColumn(table[rows], name) for role, (table, name) in columns.items()}
    if "group" in columns:
        groups, notes = _read_groups(*columns["group"])
        dataset = replace(dataset, groups=groups, notes=(*dataset.notes, *notes))
    if "sample_weight" in columns:
        dataset = replace(dataset, weights=_read_weights(*columns["sample_weight"]))
    if "time" in columns:
        table, name = columns["time"]
        dataset = replace(dataset, times=(times := _read_times(table, name)))
        if (missing_mask := np.isnan(times)).any():
            count = format_count(int(missing_mask.sum()), "row")
            note = f"Left out {count} with no usable time: {table.format_cells(name, missing_mask)}."
            dataset = replace(dataset.take(~missing_mask), notes=(*dataset.notes, note))
    return dataset


def _read_groups(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    levels = table.columns[name].get_levels()
    groups = levels.codes[table.row_indices]
    missing_mask = np.asarray(pc.equal(levels.names, ""))[groups]
    if not missing_mask.any():
        return groups, []
    return groups, [f"{table.describe_cells(name, missing_mask)}: no group, so these rows form one group."]


def _read_times(table: Table, name: str) -> np.ndarray:
    if (times := _parse_values(table, name, ("number", "date", "time"))) is None:
        raise InputError(
            f"time needs dates, times or numbers. {table.describe_cells(name, np.ones(len(table), bool))}. "
            "Write dates as 2024-01-31, or choose another column."
        )
    return times


def _read_weights(table: Table, name: str) -> np.ndarray:
    weights = _parse_values(table, name, ("number",))
    if weights is None or not (weights >= 0).all():
        invalid_mask = np.ones(len(table), bool) if weights is None else ~(weights >= 0)
        raise InputError(
            f"sample_weight needs a number of at least 0 for every row. "
            f"{table.describe_cells(name, invalid_mask)}. Correct those rows, or give them the weight 0."
        )
    if not weights.any():
        raise InputError(
            f"Every sample weight in {quote_value(name)} is 0. Give some rows a positive weight."
        )
    return weights


def _parse_values(table: Table, name: str, kinds: tuple[str, ...]) -> np.ndarray | None:
    """Parse a column that holds one of these `kinds` of value, even if it is a category as an input."""
    cells = table.columns[name]
    if cells.is_categorical:
        table = replace(table, columns={name: replace(cells, is_categorical=False)})
    value_format = infer_format(replace(table, categorical=frozenset()), name)
    return (
        parse_column(table, name, value_format).values
        if value_format and value_format.kind in kinds
        else None
    )
