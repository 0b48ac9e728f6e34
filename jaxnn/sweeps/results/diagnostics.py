"""Diagnostics of trained members: values with a code, computed for a whole stack at once."""

from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from typing import Any, NamedTuple

import numpy as np

from jaxnn._utils.class_metrics import compute_mean_recall
from jaxnn._utils.formatting import quote_value

# A score is near chance if it has covered at most this fraction of the distance from chance to 1.
NEAR_CHANCE_FRACTION = 0.03
# The training rows count as fitted once accuracy has covered this fraction of the distance from the
# majority class's share to 1.
FITTED_FRACTION = 0.5
MAX_LISTED_CLASSES = 10


class DiagnosticCode(StrEnum):
    """The kinds of diagnostic, most severe first."""

    DIVERGED = auto()
    NO_BETTER_THAN_MEAN = auto()
    OVERFITTED = auto()
    STUCK_AT_CHANCE = auto()
    NEVER_PREDICTS = auto()


class Diagnostic(NamedTuple):
    """A problem found in one member. `str` gives the text in `Member.warnings`.

    Attributes:
        code: "diverged", "no_better_than_mean", "overfitted", "stuck_at_chance" or "never_predicts".
        epoch: For "diverged", the epoch, from 1.
        classes: For "never_predicts", the class indices, or the labels in a result of `search`.
    """

    code: DiagnosticCode
    epoch: int = 0
    classes: tuple[Any, ...] = ()

    def __str__(self) -> str:
        match self.code:
            case DiagnosticCode.DIVERGED:
                return f"diverged at epoch {self.epoch}"
            case DiagnosticCode.NO_BETTER_THAN_MEAN:
                return "no better than predicting the mean"
            case DiagnosticCode.NEVER_PREDICTS:
                names = [quote_value(label) for label in self.classes[:MAX_LISTED_CLASSES]]
                ellipsis = ", …" * (len(self.classes) > MAX_LISTED_CLASSES)
                return (
                    f"never predicts {'classes' if len(names) > 1 else 'class'} {', '.join(names)}{ellipsis}"
                )
        return self.code.replace("_", " ")


def diagnose_stack(
    arrays: Mapping[str, np.ndarray], training_accuracy: np.ndarray
) -> tuple[list[tuple[Diagnostic, ...]], np.ndarray]:
    """Return the distinct outcomes in a stack's arrays, and each member's index into them."""
    flags = _compute_flags(arrays, training_accuracy)
    signatures = np.ascontiguousarray(np.column_stack([arrays["diverged_at"], *flags]), np.int32)
    signatures[arrays["diverged_at"] > 0, 1:] = 0
    row_bytes = signatures.view(f"V{signatures[0].nbytes}")[:, 0]
    _, first_rows, outcome_indices = np.unique(row_bytes, return_index=True, return_inverse=True)
    return [_decode_signature(signatures[row]) for row in first_rows], outcome_indices


def label_classes(diagnostics: tuple[Diagnostic, ...], labels: Sequence[Any]) -> tuple[Diagnostic, ...]:
    """Replace class indices by `labels`, if there are any."""
    if not labels:
        return diagnostics
    return tuple(
        each._replace(classes=tuple(labels[index] for index in each.classes)) for each in diagnostics
    )


def _compute_flags(arrays: Mapping[str, np.ndarray], training_accuracy: np.ndarray) -> list[np.ndarray]:
    """Return a mask for each code after `DIVERGED`; that of `NEVER_PREDICTS` has a column for each class."""
    never = np.zeros(len(training_accuracy), bool)
    if "r2" in arrays:
        return [arrays["r2"] <= NEAR_CHANCE_FRACTION, never, never, never]
    class_counts = arrays["examples"]
    is_present = class_counts > 0
    chance = 1 / is_present.sum(axis=1)
    # Unlike accuracy, mean recall is at chance for a member that always predicts the majority class.
    mean_recall = compute_mean_recall(arrays["hits"], class_counts)
    is_at_chance = (chance < 1) & (mean_recall <= chance + NEAR_CHANCE_FRACTION * (1 - chance))
    majority_share = class_counts.max(axis=1) / class_counts.sum(axis=1)
    is_fitted = training_accuracy >= majority_share + FITTED_FRACTION * (1 - majority_share)
    return [never, is_at_chance & is_fitted, is_at_chance & ~is_fitted, is_present & (arrays["answers"] == 0)]


def _decode_signature(signature: np.ndarray) -> tuple[Diagnostic, ...]:
    _, *flag_codes, _ = DiagnosticCode
    if diverged_at := int(signature[0]):
        return (Diagnostic(DiagnosticCode.DIVERGED, epoch=diverged_at),)
    flags, class_flags = signature[1 : 1 + len(flag_codes)], signature[1 + len(flag_codes) :]
    diagnostics = [Diagnostic(code) for code, flag in zip(flag_codes, flags, strict=True) if flag]
    if classes := tuple(np.flatnonzero(class_flags).tolist()):
        diagnostics.append(Diagnostic(DiagnosticCode.NEVER_PREDICTS, classes=classes))
    return tuple(diagnostics)
