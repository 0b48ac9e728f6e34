"""Features: how one table column becomes inputs of a network, and their JSON form."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnn._utils.formatting import format_count, format_list, quote_value
from jaxnn.data.encoding.scaling import Scaling, scaling_from_json
from jaxnn.data.tabular.formats import describe_invalid_cells
from jaxnn.data.tabular.levels import BOOLEAN_PAIRS, normalize_levels
from jaxnn.data.tabular.parsing import ValueFormat, parse_booleans, parse_column
from jaxnn.data.tabular.table import Table
from jaxnn.errors import InputError

CYCLE_DAYS = {"day": 1.0, "week": 7.0, "year": 365.2425}
# pandas.read_csv reads these levels as missing.
PANDAS_MISSING_LEVELS = ("na", "none")

# The outlier fences of a column whose values are 0 and 1.
_BINARY_FENCES = (-2, 3)
_STORED_DATE_ORDERS = {None: None, "day first": "day-first", "month first": "month-first"}


@dataclass(frozen=True, eq=False)
class NumericFeature:
    """A standardized number, date or time, a sine and a cosine for each cycle, and a missing-value indicator.

    Attributes:
        name: The column's name.
        scaling: The standardization of its values.
        has_missing_indicator: Whether training rows had missing values, so that the last input marks them.
        value_format: How its cells are written.
        cycles: Keys of `CYCLE_DAYS`.
    """

    name: str
    scaling: Scaling
    has_missing_indicator: bool
    value_format: ValueFormat
    cycles: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """The number of network inputs."""
        return 1 + 2 * len(self.cycles) + self.has_missing_indicator

    def encode(self, table: Table, name: str, out: np.ndarray) -> list[str]:
        """Write the inputs for the table's column `name` to `out`, and return notes."""
        kind = self.value_format.kind
        column = parse_column(table, name, self.value_format)
        if (self.scaling.low[0], self.scaling.high[0]) == _BINARY_FENCES:
            column = parse_booleans(table, name, column)
        values, invalid_mask, _ = column
        missing_mask = np.isnan(values)
        if missing_mask.all() and invalid_mask.sum() > 2 and len(set(table[invalid_mask].get_text(name))) > 1:
            raise InputError(
                f"The model reads column {quote_value(name)} as {kind}s, but it has none: "
                f"{table.format_cells(name, invalid_mask)}. Write it as in the training data."
            )
        self.scaling.apply(values[:, None], out[:, :1])
        for index, cycle in enumerate(self.cycles):
            angle = 2 * np.pi * (values / CYCLE_DAYS[cycle] % 1)
            out[:, 1 + 2 * index : 3 + 2 * index] = np.nan_to_num([np.sin(angle), np.cos(angle)]).T
        notes = describe_invalid_cells(table, name, column, kind)
        if self.has_missing_indicator:
            out[:, -1] = missing_mask
        elif (empty_mask := missing_mask & ~invalid_mask).any():
            notes.append(_describe_missing_cells(table, name, empty_mask, "replaced by the training mean"))
        if (outlier_mask := (values < self.scaling.low) | (values > self.scaling.high)).any():
            notes.append(f"{table.describe_cells(name, outlier_mask)}: far outside the training range.")
        return notes

    def describe(self, file_decimal: str = "") -> str:
        """Describe how the column is read. The decimal mark is named if it is not `file_decimal`."""
        value_format = self.value_format
        details = {
            f"in {quote_value(value_format.unit)}": value_format.unit,
            f"decimal mark {value_format.decimal!r}": (
                value_format.kind == "number" and file_decimal not in ("", value_format.decimal)
            ),
            str(value_format.date_order): value_format.date_order,
            f"two-digit years up to {value_format.max_year}": value_format.has_short_years,
            "converted to UTC": value_format.has_utc_offsets,
        }
        shown = ", ".join(text for text, is_shown in details.items() if is_shown)
        return (
            value_format.kind
            + (f" ({shown})" if shown else "")
            + (f", with its position in the {' and '.join(self.cycles)}" if self.cycles else "")
            + ("; missing values filled" if self.has_missing_indicator else "")
        )

    def to_json(self) -> dict[str, Any]:
        """Return the JSON form, which has no "format" for a feature from a version 1 file."""
        stored_format = asdict(self.value_format)
        kind, order, is_version_1 = (stored_format.pop(key) for key in ("kind", "date_order", "is_version_1"))
        content = {
            "kind": kind,
            "name": self.name,
            "flagged": self.has_missing_indicator,
            **self.scaling.to_json(),
        }
        if kind != "number":
            content |= {"order": order and order.replace("-", " "), "cycles": list(self.cycles)}
        return content if is_version_1 else content | {"format": stored_format}


@dataclass(frozen=True)
class CategoricalFeature:
    """A one-hot encoding.

    Attributes:
        name: The column's name.
        levels: The value of each input, as `group_levels` names it; "" is the missing value.
        has_other_input: Whether a last input takes every other value.
    """

    name: str
    levels: tuple[str, ...]
    has_other_input: bool

    @property
    def width(self) -> int:
        """The number of network inputs."""
        return len(self.levels) + self.has_other_input

    def encode(self, table: Table, name: str, out: np.ndarray) -> list[str]:
        """Write the inputs for the table's column `name` to `out`, and return notes."""
        cells = table.columns[name]
        spellings, keys = cells.spellings_and_keys
        known_keys, key_indices = (
            pa.array(self.index_by_key),
            pa.array(self.index_by_key.values(), pa.int32()),
        )
        distinct_indices = pc.coalesce(
            pc.index_in(spellings, pa.array(self.levels)),
            key_indices.take(pc.index_in(keys, known_keys.cast(pa.string()))),
            len(self.levels),
        )
        codes = cells.distinct[0][table.row_indices]
        indices = np.asarray(distinct_indices)[codes]
        encoded_rows = np.flatnonzero(indices < self.width)
        out[encoded_rows, indices[encoded_rows]] = 1

        missing_keys = [""] if "na" in self.index_by_key else ["", "na"]
        missing_mask = np.asarray(pc.is_in(keys, pa.array(missing_keys)))[codes]
        notes = []
        if (unseen_mask := (indices == len(self.levels)) & ~missing_mask).any():
            outcome = (
                "rare or unseen in training, so read as other"
                if self.has_other_input
                else "unseen in training"
            )
            notes.append(f"{table.describe_cells(name, unseen_mask)}: {outcome}.")
        if "" not in self.levels and missing_mask.any():
            outcome = "read as other" if self.has_other_input else "read as no category"
            if "" in self.index_by_key:
                outcome = f"read as {quote_value(self.levels[self.index_by_key['']])}"
            notes.append(_describe_missing_cells(table, name, missing_mask, outcome))
        return notes

    def describe(self, file_decimal: str = "") -> str:
        """Describe how the column is read."""
        values = sorted(level for level in self.levels if level)
        suffix = ", other" * self.has_other_input + ", missing" * ("" in self.levels)
        return f"category with {format_count(len(values), 'value')}: {format_list(values, 4)}{suffix}"

    def to_json(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "kind": "category",
            "name": self.name,
            "levels": list(self.levels),
            "pooled": self.has_other_input,
        }

    @cached_property
    def index_by_key(self) -> dict[str, int]:
        """The input of each key that identifies one level, and of the keys that other containers write for it."""
        key_counts = Counter(normalize_levels(pa.array(self.levels))[1].to_pylist())
        indices = {level: index for index, level in enumerate(self.levels) if key_counts[level] < 2}
        for level in PANDAS_MISSING_LEVELS:
            if level in indices:
                indices.setdefault("", indices[level])
        if "" in self.levels:
            indices = dict.fromkeys(PANDAS_MISSING_LEVELS, indices[""]) | indices
        for pair in BOOLEAN_PAIRS:
            if set(self.levels) - {""} == set(pair):
                for synonyms in BOOLEAN_PAIRS:
                    indices |= {
                        synonym: self.levels.index(level)
                        for synonym, level in zip(synonyms, pair, strict=True)
                    }
        return indices


@dataclass(frozen=True)
class DroppedColumn:
    """A column that the model does not read.

    Attributes:
        name: The column's name.
        reason: Why it is not an input.
    """

    name: str
    reason: str

    def describe(self, file_decimal: str = "") -> str:
        """Describe why the column is not read."""
        return f"left out: {self.reason}"

    def to_json(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {"kind": "left out", "name": self.name, "reason": self.reason}


type Feature = NumericFeature | CategoricalFeature | DroppedColumn


def feature_from_json(content: dict[str, Any]) -> Feature:
    """Invert a feature's `to_json`. Damaged content raises KeyError, TypeError or ValueError."""
    match content:
        case {"kind": "number" | "date" | "time", "name": str(name), "flagged": bool(has_missing_indicator)}:
            scaling, cycles = scaling_from_json(content), tuple(content.get("cycles", ()))
            if len(scaling.mean) == 1 and set(cycles) <= set(CYCLE_DAYS):
                return NumericFeature(
                    name, scaling, has_missing_indicator, _format_from_json(content), cycles
                )
        case {
            "kind": "category",
            "name": str(name),
            "levels": [_, *_] as levels,
            "pooled": bool(has_other_input),
        }:
            if all(isinstance(level, str) for level in levels):
                return CategoricalFeature(name, tuple(levels), has_other_input)
        case {"kind": "left out", "name": str(name), "reason": str(reason)}:
            return DroppedColumn(name, reason)
    raise ValueError("a column's description is incomplete")


def _format_from_json(content: dict[str, Any]) -> ValueFormat:
    order = _STORED_DATE_ORDERS[content.get("order")]
    if "format" not in content:
        return ValueFormat(content["kind"], date_order=order, is_version_1=True)
    value_format = ValueFormat(content["kind"], date_order=order, **content["format"])
    defaults = asdict(ValueFormat())
    has_valid_types = all(type(value) is type(defaults[key]) for key, value in content["format"].items())
    if not has_valid_types or value_format.decimal not in (".", ","):
        raise ValueError("a column's format is invalid")
    return value_format


def _describe_missing_cells(table: Table, name: str, mask: np.ndarray, outcome: str) -> str:
    return f"{table.describe_cells(name, mask)}: missing, unlike any training row, and {outcome}."
