"""The estimators' default, a bagged committee. test_estimators.py covers a single network."""

import pickle

import numpy as np
import pytest
from sklearn.utils import estimator_checks

import jaxnn
from jaxnn.estimators import NetworkClassifier, NetworkRegressor
from tests.support.committees import (
    INPUT_NAMES,
    TRAINING_ROW_COUNT,
    generate_classification_table,
    generate_regression_table,
)
from tests.support.sweeps import assert_close

TABLE = generate_classification_table(TRAINING_ROW_COUNT)
X, Y = TABLE[INPUT_NAMES], TABLE.y


# Each shape of data compiles a program, so these are the checks that depend most on the folds.
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_classifiers_one_label_sample_weights,
        estimator_checks.check_fit2d_1sample,
        estimator_checks.check_fit_idempotent,
    ],
)
def test_default_classifier_passes_scikit_learn_checks(check):
    check("NetworkClassifier", NetworkClassifier(epochs=5))


@pytest.mark.parametrize("sample_weight", [None, np.arange(TRAINING_ROW_COUNT) % 3 + 1.0])
def test_fit_equals_train_on_every_row(sample_weight):
    options = {"epochs": 5, "class_weight": {"yes": 2}}
    estimator = NetworkClassifier(**options).fit(X, Y, sample_weight)
    expected = jaxnn.train(TABLE, test_fraction=0, sample_weight=sample_weight, **options).model
    assert len(estimator.model_.networks) > 1
    assert_close(pickle.loads(pickle.dumps(estimator)).predict_proba(X), expected.probabilities(X))


def test_partial_fit_after_fit_continues_every_network_of_the_committee():
    y = generate_regression_table(TRAINING_ROW_COUNT).y
    estimator = NetworkRegressor(epochs=15).fit(X, y)
    before, score = estimator.model_.networks, estimator.score(X, y)
    after = estimator.partial_fit(X, y).model_.networks
    assert estimator.score(X, y) > score - 0.02 > 0.9
    for old, new in zip(before, after, strict=True):
        assert 0 < abs(old.layers[0].weights - new.layers[0].weights).max() < 0.1
