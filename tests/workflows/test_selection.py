import numpy as np
import pytest
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

import jaxnn
from jaxnn.workflows.selection import (
    LOSS_TOLERANCE,
    create_loss,
    select_committee,
    select_competitive,
    select_greedily,
)


def compute_squared_error(outputs):
    return float(np.square(outputs).sum())


@pytest.mark.parametrize("row_count", [25, 10_000])
def test_select_competitive_keeps_losses_within_a_tolerance_that_shrinks_with_rows(row_count):
    limit = 2 * (1 + LOSS_TOLERANCE / row_count**0.5)
    for losses, expected in (([limit + 0.001, 2, limit - 0.001, 50], [1, 2]), ([0, 0.1, 0], [0, 2])):
        assert select_competitive([np.full(row_count, loss) for loss in losses], np.mean) == expected


@pytest.mark.parametrize(("errors", "expected"), [([1, -3, -1], [0, 2]), ([-9, 1.001, 1], [2])])
def test_select_committee_omits_settings_that_are_not_competitive_even_the_default(errors, expected):
    outputs = [np.full((10_000, 1), float(error)) for error in errors]
    assert select_committee(outputs, lambda each: compute_squared_error(each[:, 0]), 1) == expected


def test_select_greedily_prefers_complementary_errors_to_a_lower_loss():
    errors = np.array([[1.0, 0.0], [0.5, 0.5], [-1.0, 0.0]])
    indices = select_greedily(errors, compute_squared_error, [0])
    assert indices[:2] == [0, 2] and compute_squared_error(errors[indices].mean(axis=0)) < 0.02


@pytest.mark.parametrize("initial_count", [1, 3])
def test_select_greedily_keeps_initial_indices_and_never_raises_their_loss(initial_count):
    for seed in range(200):
        errors, initial = np.random.default_rng(seed).normal(size=(5, 6)), list(range(initial_count))
        indices = select_greedily(errors, compute_squared_error, initial)
        before, after = (compute_squared_error(errors[each].mean(axis=0)) for each in (initial, indices))
        assert indices[:initial_count] == initial and after <= before + 1e-12


def test_create_loss_is_proportional_to_weighted_log_loss_and_skips_nan_rows():
    random, y = np.random.default_rng(0), np.arange(30) % 5 // 2
    data, probabilities = (random.normal(size=(30, 2)), y), random.dirichlet(np.ones(3), (2, 30))
    weights = random.uniform(1, 3, 30)
    problem = jaxnn.prepare(data, test_fraction=0, validation=0, sample_weight=weights)
    weights = (weights * compute_sample_weight({0: 1, 1: 2, 2: 7}, y))[5:]
    expected = [metrics.log_loss(y[5:], each[5:], sample_weight=weights) for each in probabilities]
    probabilities[:, :5] = np.nan
    first, second = map(create_loss(problem, {0: 1, 1: 2, 2: 7}), probabilities)
    assert first / second == pytest.approx(expected[0] / expected[1], rel=1e-5)
