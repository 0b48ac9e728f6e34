"""Conformal prediction intervals, from the absolute residuals of rows that a model was not trained on."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError

MAX_STORED_RESIDUALS = 2048


class Residuals(NamedTuple):
    """Order statistics of the absolute residuals.

    Attributes:
        ranks: Increasing ranks, from 1. The last is the number of residuals.
        values: The residual of each rank (rows) for each output (columns), in the targets' units.
    """

    ranks: np.ndarray
    values: np.ndarray


def summarize_residuals(residuals: np.ndarray) -> Residuals:
    """Keep at most `MAX_STORED_RESIDUALS` order statistics of each column of absolute `residuals`."""
    row_count = len(residuals)
    ranks = np.arange(1, row_count + 1)
    if row_count > MAX_STORED_RESIDUALS:
        # Geometric spacing from the largest residual keeps coverages near 1 as precise as the others.
        size = MAX_STORED_RESIDUALS // 2
        spacings = np.linspace(1, row_count, size), row_count + 1 - np.geomspace(1, row_count, size)
        ranks = np.unique(np.concatenate(spacings).round().astype(np.int64))
    return Residuals(ranks, np.sort(residuals, axis=0)[ranks - 1])


def select_half_width(residuals: Residuals | None, coverage: float) -> np.ndarray:
    """Return each output's residual of rank ⌈(n + 1) · coverage⌉ among n, or of the next stored rank.

    >>> select_half_width(summarize_residuals(np.arange(1.0, 20.0)[:, None]), 0.9).tolist()
    [18.0]

    Raises:
        InputError: `coverage` is not between 0 and 1, or `residuals` is None or has too few rows for it.
    """
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise InputError(f"coverage must be a fraction between 0 and 1, such as 0.9, not {coverage!r}.")
    if residuals is None:
        raise InputError(
            "Prediction intervals need a regression model that this version of jaxnn trained with folds or "
            "validation rows. This model is a classifier, or stores no residuals."
        )
    row_count = int(residuals.ranks[-1])
    index = np.searchsorted(residuals.ranks / (row_count + 1), coverage)
    if index == len(residuals.ranks):
        required_count = max(math.ceil(round(coverage / (1 - coverage), 6)), row_count + 1)
        raise InputError(
            f"coverage={coverage} needs at least {required_count:,} held-out residuals, and this model has "
            f"{row_count:,}. Use a coverage of at most {row_count}/{row_count + 1}, or train on more rows."
        )
    return residuals.values[index]


def build_interval(values: np.ndarray, half_width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` minus and plus `half_width`. The None of a blank picture becomes NaN."""
    centres = values.astype(np.float64)
    return centres - half_width, centres + half_width
