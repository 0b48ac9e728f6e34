"""Fitting a feature to a training column, or dropping the column as a constant or an identifier."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnn.data.encoding.features import (
    CYCLE_DAYS,
    PANDAS_MISSING_LEVELS,
    CategoricalFeature,
    DroppedColumn,
    Feature,
    NumericFeature,
)
from jaxnn.data.encoding.scaling import fit_scaling
from jaxnn.data.tabular.formats import infer_format
from jaxnn.data.tabular.parsing import ValueFormat, parse_column
from jaxnn.data.tabular.table import Table
from jaxnn.data.tasks import SMALL_CARDINALITY

MAX_LEVEL_COUNT = 256

# The share of an identifier's cells that must be regular: integers, distinct, or in sequence.
_MIN_REGULAR_SHARE = 0.9
_ENTITY_PATTERN = (
    "account|case|client|customer|employee|loan|obs|observation|order|participant|passenger|patient|person"
    "|record|respondent|row|sample|student|subject|transaction|user"
)
_IDENTIFIER_NAME_PATTERN = re.compile(
    r"^id\b|\b([psu]?id|uuid|guid|no|nr|nbr|key|number|identifier) ?\d?$|nummer$"
    r"|^(index|idx|serial|seqn?|mrn|subj|row ?(names?|labels?)|rn|unnamed \d+( \d+)?|(index )?level 0|)$"
    rf"|^({_ENTITY_PATTERN})$|({_ENTITY_PATTERN}) ?(id|no|num|code|name|index)$"
)
# Under these names, integers are identifiers even if they repeat, as for several visits of one patient.
_ENTITY_ID_PATTERN = re.compile(rf"^id$|({_ENTITY_PATTERN}) ?id$")
_ENTITY_NAME_PATTERN = re.compile(
    rf"\b([psu]?id|uuid|guid|mrn|subj)$|^({_ENTITY_PATTERN})$|({_ENTITY_PATTERN}) ?(id|no|num|number|code|name)$"
)
# R and readr give these names to the unnamed first column of a file.
_GENERATED_NAMES = ("X", "X1", "V1")
_MEASUREMENT_NAME_PATTERN = re.compile(
    r"\b(x|t|date|time|second|minute|hour|day|week|month|year|age|step|period|size|height|weight|length|"
    r"width|depth|distance|speed|temperature|dose|price|amount|score|count|value)s?\b"
)


def fit_feature(table: Table, name: str, max_level_count: int = MAX_LEVEL_COUNT) -> Feature:
    """Fit the feature of column `name` to the selected rows of `table`."""
    if name in table.ignored:
        reasons = {table.layout.group_column: "the groups", table.layout.weight_column: "the sample weights"}
        return DroppedColumn(name, reasons.get(name, "ignored"))
    if value_format := infer_format(table, name):
        return _fit_numeric_feature(table, name, value_format)
    return _fit_categorical_feature(table, name, max_level_count)


def has_entity_name(name: str) -> bool:
    """Return whether a column's name says that it identifies an entity, such as a patient or a customer."""
    return bool(_ENTITY_NAME_PATTERN.search(_split_words(name)))


def _split_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _fit_numeric_feature(table: Table, name: str, value_format: ValueFormat) -> Feature:
    values = parse_column(table, name, value_format).values
    present = values[~np.isnan(values)]
    has_missing = len(present) < len(values)
    if np.ptp(present) == 0 and not has_missing:
        return DroppedColumn(name, "constant")
    cycles: tuple[str, ...] = ()
    if value_format.kind == "date":
        cycles = _select_date_cycles(present)
    elif value_format.kind == "time":
        cycles = ("day",) if present.max() <= 1 else ()
    elif (
        len(table.columns) > 1
        and name not in (*table.numeric, table.time_column)
        and _is_identifier(table, name, present, value_format)
    ):
        return DroppedColumn(name, "an identifier")
    return NumericFeature(name, fit_scaling(values[:, None]), has_missing, value_format, cycles)


def _is_identifier(table: Table, name: str, values: np.ndarray, value_format: ValueFormat) -> bool:
    """Return whether `values` are distinct integers under a name such as "id", or a first column that counts rows."""
    words = _split_words(name)
    is_first = name == table.names[0]
    # pandas and R write their index with no name, and readr then names it "...1".
    is_unnamed_index = is_first and table.layout.header and name in ("column 1", "...1") and len(values) >= 10
    has_identifier_name = is_unnamed_index or _IDENTIFIER_NAME_PATTERN.search(words)
    if not (has_identifier_name or (is_first and not value_format.unit)):
        return False
    # R renames a repeated row name 7 to 7.1.
    is_row_name = is_unnamed_index and (values % 1 == 0).mean() > 0.5
    distinct_count = len(np.unique(values if is_row_name else values[values % 1 == 0]))
    if _ENTITY_ID_PATTERN.search(words) and distinct_count > SMALL_CARDINALITY:
        return True
    if distinct_count < max(_MIN_REGULAR_SHARE * len(values), min(len(values), 10) - 1, 2):
        return False
    if has_identifier_name:
        return True
    is_generated_name = name in _GENERATED_NAMES
    is_measurement = _MEASUREMENT_NAME_PATTERN.search(words) and not is_generated_name
    if len(values) < 10 or is_measurement or 1800 < values.min() <= values.max() < 2100:
        return False
    # All stored rows show the sequence, whatever the split. Deleted rows leave small gaps in it.
    stored = table.columns[name].get_numbers(value_format.decimal).values
    steps = np.diff(stored[~np.isnan(stored)])
    if steps[0] == 1 and 1800 < stored[0] < 2100:
        return False
    is_increasing = np.count_nonzero(steps <= 0) <= max(1, (1 - _MIN_REGULAR_SHARE) * len(steps))
    return bool(
        is_increasing and (is_generated_name or (np.median(steps) <= 3 and (steps == 1).mean() > 0.2))
    )


def _select_date_cycles(days: np.ndarray) -> tuple[str, ...]:
    """Return the cycles that `days` vary within and span 1.5 times."""
    dates = days.astype(np.int64).astype("M8[D]")
    is_monthly = (dates == dates.astype("M8[M]")).all()
    return tuple(
        cycle
        for cycle, length in CYCLE_DAYS.items()
        if np.ptp(days) > 1.5 * length and np.ptp(days % length) > 0 and not (is_monthly and cycle == "week")
    )


def _fit_categorical_feature(table: Table, name: str, max_level_count: int) -> Feature:
    is_declared = name in table.categorical
    codes, names, _, _ = table.columns[name].get_levels(keep_spellings=is_declared)
    counts = np.bincount(codes[table.row_indices], minlength=len(names))
    value_counts = counts[(counts > 0) & pc.not_equal(names, "")]
    if not len(value_counts):
        return DroppedColumn(name, "empty")
    if np.count_nonzero(counts) == 1:
        return DroppedColumn(name, "constant")
    if not is_declared:
        if len(value_counts) >= 8 and (value_counts == 1).sum() > value_counts.sum() / 2:
            mean_space_count = pc.mean(pc.count_substring(names.filter(counts > 0), " ")).as_py()
            return DroppedColumn(name, "free text" if mean_space_count >= 2 else "an identifier")
        if np.sort(value_counts)[-MAX_LEVEL_COUNT:].sum() < value_counts.sum() / 10:
            return DroppedColumn(name, f"too many different values ({len(value_counts):,})")
    # Among many levels, one that occurs in a single row can only be memorized.
    min_count = 2 if len(value_counts) > SMALL_CARDINALITY and counts.max() > 1 else 1
    ranking = pa.table({"count": counts, "level": names}).filter(counts >= min_count)
    ranking = ranking.sort_by([("count", "descending"), ("level", "ascending")])
    # A level that pandas reads as missing sorts first like "", so that a file and its DataFrame give equal rows.
    levels = sorted(
        ranking["level"][:max_level_count].to_pylist(),
        key=lambda level: (level not in ("", *PANDAS_MISSING_LEVELS), level),
    )
    return CategoricalFeature(name, tuple(levels), bool(len(levels) < np.count_nonzero(counts)))
