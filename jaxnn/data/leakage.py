"""Notes on table columns that identify an entity, such as a patient, whose rows are on two sides of a split."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from jaxnn._utils.formatting import format_count, quote_value
from jaxnn.data.encoding.features import DroppedColumn, Feature
from jaxnn.data.encoding.type_inference import has_entity_name
from jaxnn.data.tabular.table import Table
from jaxnn.data.tasks import SMALL_CARDINALITY


def describe_leaks(features: Sequence[Feature], training: Table, holdouts: Sequence[Table]) -> list[str]:
    """Return a note for each identifier or group column with values in both `training` and `holdouts`.

    Without `holdouts`, the rows will be split into folds, so every repeated value counts.
    """
    notes = []
    for feature in features:
        name, is_group = feature.name, feature.name == training.layout.group_column
        is_identifier = isinstance(feature, DroppedColumn) and feature.reason == "an identifier"
        if not (is_group or is_identifier or has_entity_name(name)):
            continue
        codes, values = training.columns[name].distinct
        # Two files may each number their rows from 1, so an identifier must repeat within the training file.
        is_unique, is_category = len(values) == len(codes), len(values) <= SMALL_CARDINALITY
        if not is_group and (is_unique or (is_category and not is_identifier)):
            continue
        if shared_count := _count_shared_values(name, training, holdouts, includes_folds=not is_group):
            advice = (
                "Remove those groups from the test and validation data."
                if is_group
                else f"To keep each on one side, pass --group {quote_value(name)} (group={quote_value(name)})."
            )
            notes.append(
                f"Column {quote_value(name)} {'holds the groups' if is_group else 'looks like an identifier'}, "
                f"and has {format_count(shared_count, 'value')} in both training and held-out rows, so the "
                f"scores may be too high. {advice}"
            )
    return notes


def _count_shared_values(name: str, training: Table, holdouts: Sequence[Table], includes_folds: bool) -> int:
    cells = training.columns[name]
    codes, values = cells.distinct
    counts = np.bincount(codes[training.row_indices], minlength=len(values))
    shared_mask = (counts > 1) & (includes_folds and not holdouts)
    for holdout in holdouts:
        for holdout_name in holdout.match_columns([name]).values():
            holdout_codes, holdout_values = holdout.columns[holdout_name].distinct
            held_out = holdout_values.take(holdout_codes[holdout.row_indices])
            shared_mask |= (counts > 0) & np.asarray(pc.is_in(values, held_out))
    if shared_mask.any():
        shared_mask[codes[cells.missing_mask]] = False
    return int(shared_mask.sum())
