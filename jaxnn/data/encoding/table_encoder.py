"""The encoder of a table: the features of its columns, concatenated."""

from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from jaxnn._utils.formatting import format_list, quote_value
from jaxnn.data.encoding.features import (
    CategoricalFeature,
    DroppedColumn,
    Feature,
    NumericFeature,
    feature_from_json,
)
from jaxnn.data.encoding.scaling import allocate_aligned
from jaxnn.data.encoding.type_inference import MAX_LEVEL_COUNT, fit_feature
from jaxnn.data.schema import ColumnSchema, InputSchema, TableLayout
from jaxnn.data.tabular.dataframes import as_table
from jaxnn.data.tabular.table import Table
from jaxnn.errors import InputError

MAX_INPUT_SIZE = 2**31  # rows × width: 8 GiB of float32

_MAX_TOTAL_LEVEL_COUNT = 1024
_MIN_LEVEL_LIMIT = 32
# Version 1 did not store the encoding, and read every file that was not Unicode as Windows-1252.
_VERSION_1_LAYOUT = {"encoding": "cp1252", "unit_row": None, "sheet": "", "target_unit": ""}
_VERSION_2_LAYOUT = {"group_column": "", "weight_column": ""}


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """An `Encoder` of tables.

    >>> encoder = fit_table_encoder(as_table({"age": [20, 40], "city": ["Oslo", "Rome"]}))
    >>> encoder.encode({"CITY": "rome ", "age": 50, "extra": 1})[0].tolist()
    [[2.0, 0.0, 1.0]]

    Attributes:
        features: One feature for each input column of the training table, dropped columns included.
        layout: How that table was stored.
    """

    features: tuple[Feature, ...]
    layout: TableLayout

    @cached_property
    def input_features(self) -> tuple[NumericFeature | CategoricalFeature, ...]:
        """The features that have network inputs."""
        return tuple(feature for feature in self.features if not isinstance(feature, DroppedColumn))

    @cached_property
    def width(self) -> int:
        return sum(feature.width for feature in self.input_features)

    @cached_property
    def input_schema(self) -> InputSchema:
        columns = tuple(
            ColumnSchema(feature.name, frozenset(map(str.lower, feature.levels)) - {""})
            if isinstance(feature, CategoricalFeature)
            else ColumnSchema(feature.name)
            for feature in self.input_features
        )
        return InputSchema(layout=self.layout, columns=columns, input_size=self.width)

    def encode(self, inputs: Any) -> tuple[np.ndarray, tuple[str, ...]]:
        table = as_table(inputs).match_schema(self.input_schema)
        matches = table.match_columns([feature.name for feature in self.features])
        if missing_names := [feature.name for feature in self.input_features if feature.name not in matches]:
            raise InputError(
                f"The table has no column {format_list(missing_names)}, which the model needs. "
                f"Add it, or rename one of {format_list(table.names)}."
            )
        if len(table) * self.width > MAX_INPUT_SIZE:
            raise InputError(
                f"{len(table):,} rows of {self.width:,} inputs exceed the limit of {MAX_INPUT_SIZE:,} numbers. "
                "Use fewer rows at a time, or ignore the columns with the most categories."
            )
        out, notes = allocate_aligned(len(table), self.width), []
        for feature, input_slice in zip(self.input_features, self.get_column_slices().values(), strict=True):
            notes += feature.encode(table, matches[feature.name], out[:, input_slice])
        return out, tuple(notes)

    def describe(self) -> tuple[tuple[str, str], ...]:
        return tuple((feature.name, feature.describe(self.layout.decimal)) for feature in self.features)

    def get_column_slices(self) -> dict[str, slice]:
        ends = accumulate(feature.width for feature in self.input_features)
        return {
            feature.name: slice(end - feature.width, end)
            for feature, end in zip(self.input_features, ends, strict=True)
        }

    def to_json(self) -> dict[str, Any]:
        layout = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in asdict(self.layout).items()
        }
        return {
            "kind": "table",
            "layout": layout,
            "columns": [feature.to_json() for feature in self.features],
        }


def fit_table_encoder(table: Table) -> TableEncoder:
    """Fit a feature to each column of the selected rows.

    Raises:
        InputError: If every column is dropped, or a column's cells are ambiguous.
    """
    features = [fit_feature(table, name) for name in table.names]
    level_counts = {
        feature.name: len(feature.levels) for feature in features if isinstance(feature, CategoricalFeature)
    }
    limit = MAX_LEVEL_COUNT
    while (
        limit > _MIN_LEVEL_LIMIT
        and sum(min(count, limit) for count in level_counts.values()) > _MAX_TOTAL_LEVEL_COUNT
    ):
        limit //= 2
    features = [
        fit_feature(table, feature.name, limit) if level_counts.get(feature.name, 0) > limit else feature
        for feature in features
    ]
    encoder = TableEncoder(tuple(features), table.layout)
    if not encoder.input_features:
        reasons = "; ".join(
            f"{quote_value(name)} is {description}" for name, description in encoder.describe()[:8]
        )
        raise InputError(f"No column is left to learn from: {reasons}. Add columns of numbers or categories.")
    return encoder


def table_encoder_from_json(content: dict[str, Any]) -> TableEncoder:
    """Invert `TableEncoder.to_json`, of any version. Damaged content raises KeyError, TypeError or ValueError."""
    match _VERSION_1_LAYOUT | _VERSION_2_LAYOUT | content["layout"]:
        case {
            "names": [*names],
            "header": bool(header),
            "separator": str(separator),
            "decimal": "." | "," | "" as decimal,
            "target": str() | None as target,
            "encoding": str(encoding),
            "unit_row": list() | None as units,
            "sheet": str(sheet),
            "target_unit": str(target_unit),
            "group_column": str(group_column),
            "weight_column": str(weight_column),
        } if all(isinstance(text, str) for text in (*names, *(units or ()))):
            unit_row = None if units is None else tuple(units)
            layout = TableLayout(
                tuple(names),
                header,
                separator,
                decimal,
                target,
                encoding,
                unit_row,
                sheet,
                target_unit,
                group_column,
                weight_column,
            )
            encoder = TableEncoder(tuple(map(feature_from_json, content["columns"])), layout)
            if 0 < len(encoder.input_features) == len(encoder.get_column_slices()):
                return encoder
    raise ValueError("the table's description is incomplete")
