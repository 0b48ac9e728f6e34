import pickle

import numpy as np
import optax
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import kstest
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Perceptron
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import jaxnn
from jaxnn.estimators import NetworkClassifier, NetworkRegressor, PerceptronClassifier

# One small shape for most tests, so that they share compilations.
SMALL_SETTINGS = {"bags": 1, "hidden": (16,), "epochs": 60, "weight_decay": 0.1}
ESTIMATORS = [NetworkClassifier(**SMALL_SETTINGS), NetworkRegressor(**SMALL_SETTINGS), PerceptronClassifier()]
IRIS, SPECIES = datasets.load_iris(return_X_y=True)
NAMES = np.array(["setosa", "Versicolor", "virginica"])[SPECIES]


def get_expected_failures(estimator):
    reason = "a repeated row and a heavier one fall into batches differently"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


def generate_loans(rows=120):
    random = np.random.default_rng(0)
    x = pd.DataFrame({"income": random.normal(50, 10, rows), "city": random.choice(["Oslo", "Rome"], rows)})
    y = pd.Series(np.where(x.income + 20 * (x.city == "Oslo") > 60, "yes", "no"), name="granted")
    x.loc[::20, "income"] = np.nan
    return x, y


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failures)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Column", "error:X does not have")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_estimator_checks_column_names_like_scikit_learn(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_grid_search_over_pipeline_selects_working_learning_rate():
    pipeline = make_pipeline(MinMaxScaler(), NetworkClassifier(**SMALL_SETTINGS))
    search = GridSearchCV(pipeline, {"networkclassifier__learning_rate": [1e-7, 0.03]}, cv=3).fit(IRIS, NAMES)
    assert search.best_params_ == {"networkclassifier__learning_rate": 0.03}
    assert search.best_score_ > 0.93


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_fit_on_folds_of_other_sizes_does_not_recompile(estimator, compilations):
    cross_val_score(estimator, IRIS, SPECIES, cv=[(np.arange(0, 150, 2), np.arange(1, 150, 2))])
    compilations.clear()
    order = np.random.default_rng(0).permutation(150)
    for columns in (4, 3):
        folds = [(order[:rows], order[rows:]) for rows in (99, 100, 113)]
        assert cross_val_score(estimator, IRIS[:, -columns:], SPECIES, cv=folds).min() > 0.6
    assert compilations == []


def test_padding_does_not_change_full_batch_training():
    x, y = np.random.default_rng(0).normal(size=(20, 13)), np.arange(20) % 2
    settings = SMALL_SETTINGS | {"epochs": 10}
    actual = NetworkClassifier(**settings).fit(x, y).model_
    initial = NetworkClassifier(**settings | {"learning_rate": 1e-30}).fit(x, y).model_.network
    plain = jaxnn.train(
        (x, y), test_fraction=0, validation=0, network=initial, epochs=10, weight_decay=0.1
    ).model
    np.testing.assert_allclose(actual.probabilities(x), plain.probabilities(x), atol=1e-4)


def test_initial_weights_are_scaled_by_unpadded_input_count():
    estimator = NetworkClassifier((2000,), bags=1, epochs=1, learning_rate=1e-30).fit(IRIS, SPECIES)
    for weights, bias in estimator.model_.network.layers:
        assert kstest(np.ravel(weights) * weights.shape[1] ** 0.5, "norm").pvalue > 0.01
        np.testing.assert_allclose(bias, 0, atol=1e-20)


def test_fit_uses_recipe_settings_by_default():
    problem = jaxnn.prepare((IRIS, SPECIES), test_fraction=0, validation=0)
    expected = jaxnn.recipe_settings("modern", problem)
    expected["batch_size"] = 64
    assert expected.items() <= NetworkClassifier(bags=1).fit(IRIS, SPECIES).model_.settings.items()


@pytest.mark.parametrize("estimator", ESTIMATORS[::2], ids=lambda estimator: type(estimator).__name__)
def test_fit_on_frame_with_text_and_missing_values_gives_serializable_model(estimator, tmp_path):
    x, y = generate_loans()
    fitted = clone(estimator).fit(x, y)
    assert fitted.score(x, y) > 0.9
    jaxnn.save(fitted.model_, tmp_path / "loans.safetensors")
    loaded = jaxnn.load(tmp_path / "loans.safetensors")
    assert loaded.target_name == "granted"
    for other in (loaded, pickle.loads(pickle.dumps(fitted))):
        assert other.predict(x).tolist() == fitted.predict(x).tolist()


def test_estimator_warns_of_dropped_columns_and_unseen_categories():
    x, y = generate_loans()
    x["reference"] = [f"loan-{number}" for number in range(len(x))]
    with pytest.warns(UserWarning, match="'reference' is left out"):
        fitted = NetworkClassifier(**SMALL_SETTINGS).fit(x, y)
    with pytest.warns(UserWarning, match="Lima"):
        assert fitted.predict(x[:1].assign(income=80, city="Lima")).tolist() == ["yes"]


def test_fit_drops_rows_of_zero_weight():
    x, y = np.vstack([IRIS, IRIS[:5] * 1000]), np.append(SPECIES, [2] * 5)
    weighted = NetworkClassifier(**SMALL_SETTINGS).fit(x, y, sample_weight=np.arange(155) < 150)
    plain = NetworkClassifier(**SMALL_SETTINGS).fit(IRIS, SPECIES)
    np.testing.assert_array_equal(weighted.predict_proba(IRIS), plain.predict_proba(IRIS))


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "expected"),
    [
        (None, None, 0.25),
        ("balanced", None, 0.5),
        ({"rare": 9}, None, 0.75),
        (None, [6, 1, 1, 1] * 10, 2 / 3),
    ],
)
def test_weights_determine_probability_for_constant_inputs(class_weight, sample_weight, expected):
    x, y = np.ones((40, 1)), ["rare", "common", "common", "common"] * 10
    fitted = NetworkClassifier(**SMALL_SETTINGS | {"epochs": 500}, class_weight=class_weight).fit(
        x, y, sample_weight
    )
    assert fitted.predict_proba(x[:1])[0, 1] == pytest.approx(expected, abs=0.02)


def test_partial_fit_learns_from_batches_missing_a_class_and_survives_pickling():
    stream = NetworkClassifier(**SMALL_SETTINGS, learning_rate=0.02)
    stream.partial_fit(IRIS[::3], NAMES[::3], classes=NAMES)
    copy = pickle.loads(pickle.dumps(stream))
    for rows in [slice(0, 100, 2), slice(51, 150, 2)] * 60:
        for estimator in (stream, copy):
            estimator.partial_fit(IRIS[rows], NAMES[rows])
    assert stream.score(IRIS, NAMES) > 0.93
    np.testing.assert_array_equal(stream.predict_proba(IRIS), copy.predict_proba(IRIS))


def test_partial_fit_continues_from_fit_and_fit_restarts():
    x, y = IRIS[::3, :3], 100 * IRIS[::3, 3]
    fitted = NetworkRegressor(**SMALL_SETTINGS).fit(x, y)
    first = fitted.predict(x)
    assert fitted.partial_fit(x, y).score(x, y) > 0.85
    assert not np.array_equal(fitted.predict(x), first)
    np.testing.assert_array_equal(fitted.fit(x, y).predict(x), first)


def test_perceptron_partial_fit_equals_scikit_learn():
    actual, reference = PerceptronClassifier(), Perceptron(shuffle=False)
    for rows in np.random.default_rng(0).permutation(150).reshape(3, 50):
        actual.partial_fit(IRIS[rows], NAMES[rows], classes=NAMES)
        reference.partial_fit(actual.model_.encode(IRIS[rows])[0], NAMES[rows], classes=np.unique(NAMES))
    scores = reference.decision_function(actual.model_.encode(IRIS)[0])
    np.testing.assert_allclose(actual.decision_function(IRIS), scores, atol=1e-4)


def test_perceptron_fit_reports_convergence():
    assert PerceptronClassifier().fit(IRIS[:100], SPECIES[:100]).converged_
    assert not PerceptronClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).converged_


def test_fit_is_determined_by_random_state():
    first, again, other = (
        NetworkClassifier(**SMALL_SETTINGS, random_state=seed).fit(IRIS, SPECIES).predict_proba(IRIS)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_fit_raises_on_divergence_and_leaves_no_model():
    estimator = NetworkRegressor(**SMALL_SETTINGS).fit(IRIS, SPECIES).set_params(learning_rate=1e30)
    with pytest.raises(jaxnn.TrainingError, match="diverged at epoch"):
        estimator.fit(IRIS, SPECIES)
    with pytest.raises(NotFittedError):
        estimator.predict(IRIS)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NetworkClassifier().partial_fit(IRIS, NAMES), "needs `classes`"),
        (lambda: NetworkClassifier().partial_fit(IRIS, SPECIES, classes=[0, 1]), "no class 2"),
        (
            lambda: NetworkClassifier(class_weight="balanced").partial_fit(IRIS, NAMES, NAMES),
            "dict of weights",
        ),
        (lambda: NetworkClassifier().fit(IRIS, NAMES, sample_weight=-np.ones(150)), "none negative"),
        (lambda: NetworkClassifier(recipe="perceptron").fit(IRIS, NAMES), "PerceptronClassifier"),
        (lambda: NetworkClassifier(batch_size=0).fit(IRIS, NAMES), "batch_size must be"),
        (lambda: NetworkClassifier(hidden=0).fit(IRIS, NAMES), "positive"),
        (lambda: NetworkRegressor().fit(sparse.eye(10**5), np.ones(10**5)), "too large to make dense"),
    ],
)
def test_estimator_raises_input_error_for_invalid_input(call, message):
    with pytest.raises(jaxnn.InputError, match=message):
        call()


@pytest.mark.parametrize("weight", [3, 0.5, np.float32(2), np.array(2.0)])
def test_fit_with_scalar_sample_weight_equals_unweighted_fit(weight):
    weighted, plain = (NetworkClassifier(**SMALL_SETTINGS).fit(IRIS, SPECIES, w) for w in (weight, None))
    np.testing.assert_array_equal(weighted.predict_proba(IRIS), plain.predict_proba(IRIS))


def test_estimator_trains_with_built_optax_optimizer():
    estimator = clone(NetworkClassifier((16,), bags=1, epochs=60, optimizer=optax.adam(0.02)))
    assert estimator.fit(IRIS, SPECIES).score(IRIS, SPECIES) > 0.95
    assert estimator.partial_fit(IRIS, SPECIES).score(IRIS, SPECIES) > 0.95
