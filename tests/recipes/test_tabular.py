from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxnn
from jaxnn.estimators import NetworkClassifier, NetworkRegressor
from jaxnn.recipes.tabular import estimate_noise

pytestmark = [
    pytest.mark.optimized,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

CLASSIFIER = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
REGRESSOR = make_pipeline(
    StandardScaler(), TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())
)
DIABETES = datasets.load_diabetes(return_X_y=True)
FOLDS = KFold(3, shuffle=True, random_state=0)


def get_modern_settings(x, y, **overrides):
    return jaxnn.recipe_settings("modern", jaxnn.prepare((x, y), test_fraction=0, validation=0), overrides)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("candidate", "baseline", "data"),
    [
        (NetworkRegressor(bags=1), REGRESSOR, DIABETES),
        (NetworkRegressor(bags=1), REGRESSOR, datasets.make_friedman1(440, random_state=2)),
        (NetworkClassifier(bags=1), CLASSIFIER, datasets.make_moons(440, noise=0.2, random_state=2)),
        (
            NetworkClassifier(bags=1),
            CLASSIFIER,
            datasets.make_classification(440, 16, flip_y=0.3, random_state=2),
        ),
    ],
    ids=["noisy quantities", "exact quantities", "curved classes", "noisy classes"],
)
def test_modern_matches_scikit_learn_pipeline(candidate, baseline, data):
    assert (
        cross_val_score(candidate, *data, cv=FOLDS).mean()
        > cross_val_score(baseline, *data, cv=FOLDS).mean() - 0.01
    )


def test_modern_matches_ridge_on_large_targets():
    x, y = DIABETES
    run = jaxnn.train((x[:300], y[:300]), test=(x[300:], y[300:]))
    assert run.test.figures["r2"] > RidgeCV().fit(x[:300], y[:300]).score(x[300:], y[300:]) - 0.05


def test_modern_learns_string_labels_with_rare_class():
    x, y = datasets.make_blobs([200, 150, 6], centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    labels = np.array(["No", "yes, please", "007"])[y]
    run = jaxnn.train((x, labels))
    assert run.validation == 1
    assert run.model.predict(x).tolist() == labels.tolist()


@pytest.mark.slow
def test_modern_matches_logistic_regression_on_credit(credit_file):
    candidate, baseline = [], []
    for fold in jaxnn.prepare(credit_file, test_fraction=0).folds(3):
        candidate.append(jaxnn.train(fold).validation)
        baseline.append(LogisticRegression().fit(*fold.training).score(*fold.validation))
    assert np.mean(candidate) > np.mean(baseline) - 0.02


@pytest.mark.parametrize("fraction", [0, 0.3, 0.7, 1])
def test_estimate_noise_recovers_added_fraction(fraction):
    x, noise = np.random.default_rng(0).normal(size=(2, 2000, 3))
    y = (1 - fraction) ** 0.5 * x[:, :1] * x[:, 1:2] + fraction**0.5 * noise[:, :1]
    # The kernel's own error adds to the estimate.
    assert fraction - 0.05 < estimate_noise(x, y) < fraction + 0.15


def test_modern_gives_noisy_targets_more_weight_decay():
    x, noise = np.random.default_rng(0).normal(size=(2, 300, 3))
    exact, noisy = (get_modern_settings(x, x[:, 0] + scale * noise[:, 0])["weight_decay"] for scale in (0, 2))
    assert noisy > 10 * exact


def test_modern_ignores_held_out_rows():
    problem = jaxnn.prepare(DIABETES)
    training_only = replace(problem, validation=None, test=None, source=problem.source.take(slice(0)))
    assert jaxnn.recipe_settings("modern", problem) == jaxnn.recipe_settings("modern", training_only)


def test_modern_omits_adam_options_for_other_optimizer():
    assert "options" not in get_modern_settings(*DIABETES, optimizer="lion")


def test_modern_work_grows_at_most_linearly_with_rows():
    x = np.random.default_rng(0).normal(size=(10**6, 1))
    tenth, full = (get_modern_settings(x[:row_count], x[:row_count, 0]) for row_count in (10**5, 10**6))
    assert full["hidden"] == tenth["hidden"]
    assert full["epochs"] <= tenth["epochs"]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 300), st.integers(1, 4), st.sampled_from([0, 1e-20, 1, 1e20]))
def test_modern_gives_stable_decay_and_even_batches_for_any_table(row_count, width, scale):
    x = scale * np.random.default_rng(row_count).normal(size=(row_count, width))
    problem = jaxnn.prepare((x, np.arange(row_count) + 0.5), task="regression", test_fraction=0, validation=0)
    recipe = jaxnn.recipe_settings("modern", problem)
    assert 0 < recipe["learning_rate"] * recipe["weight_decay"] < 0.2
    assert -row_count % recipe["batch_size"] < 5
