import jax
import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

import jaxnn
from jaxnn import InputError
from jaxnn.core import metrics
from tests.support.reference import (
    X,
    Y,
    make_identity_network,
)


@jax.jit
def compute_all_metrics(net, x, y, where=None):
    return {name: getattr(jaxnn, name)(net, x, y, where) for name in (*metrics.METRICS, "confusion")}


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("is_masked", [False, True])
def test_metrics_with_ties_and_absent_classes_equal_scikit_learn(seed, is_masked):
    random = np.random.default_rng(seed)
    scores, y = random.integers(0, 5, (40, 4)) / 4, random.integers(0, 2 + seed % 3, 40)
    mask = random.random(40) < 0.6
    actual = compute_all_metrics(make_identity_network(4), scores, y, mask if is_masked else None)
    scores, y = (scores[mask], y[mask]) if is_masked else (scores, y)
    predicted = scores.argmax(axis=1)
    assert np.array_equal(
        actual.pop("confusion"), sklearn_metrics.confusion_matrix(y, predicted, labels=range(4))
    )
    assert actual.pop("r2") == pytest.approx(
        1 - np.mean((np.eye(4)[y] - scores) ** 2) / np.eye(4)[y].var(0).mean()
    )
    assert jax.device_get(actual) == pytest.approx(
        {
            "accuracy": sklearn_metrics.accuracy_score(y, predicted),
            "balanced_accuracy": sklearn_metrics.balanced_accuracy_score(y, predicted),
            "f1": sklearn_metrics.f1_score(y, predicted, average="macro"),
            "roc_auc": np.mean(
                [sklearn_metrics.roc_auc_score(y == each, scores[:, each]) for each in set(y)]
            ),
        }
    )


@pytest.mark.parametrize(("output", "low"), [("sigmoid", 0), ("tanh", -1), ("linear", -1)])
def test_metrics_on_single_output_equal_scikit_learn(output, low):
    truth, z = X[:, 0] + X[:, 1] > 0, X[:, :1]
    actual = compute_all_metrics(make_identity_network(1, output), z, np.where(truth, 1, low))
    assert np.array_equal(actual["confusion"], sklearn_metrics.confusion_matrix(truth, z > 0))
    assert actual["roc_auc"] == pytest.approx(sklearn_metrics.roc_auc_score(truth, z))
    assert actual["balanced_accuracy"] == pytest.approx(sklearn_metrics.balanced_accuracy_score(truth, z > 0))


@pytest.mark.parametrize("name", [*metrics.METRICS, "confusion"])
@pytest.mark.parametrize(
    ("where", "message"),
    [(np.arange(len(X)), "not int32"), ([True], r"of shape \(1,\)"), ([False] * len(X), "selects no row")],
    ids=["indices", "too short", "empty"],
)
def test_metrics_reject_invalid_mask(name, where, message):
    with pytest.raises(InputError, match=f"where .*{message}"):
        getattr(jaxnn, name)(make_identity_network(4), X, Y, where)


def test_metrics_are_nan_for_empty_traced_mask():
    actual = compute_all_metrics(make_identity_network(1), X[:, :1], Y % 2, np.zeros(len(X), bool))
    assert not actual.pop("confusion").any()
    assert np.isnan(list(actual.values())).all()


def test_masked_accuracy_depends_only_on_number_of_correct_rows():
    """The best epoch's ties are found by equality."""
    random, net, mask = np.random.default_rng(0), make_identity_network(2), np.arange(256) < 240
    x = np.tile([1.0, 0], (256, 1))
    labels = [np.pad(random.permutation(240) < 34, (0, 16)).astype(int) for _ in range(20)]
    (score,) = {float(jaxnn.accuracy(net, x, y, mask)) for y in labels}
    assert score == pytest.approx(206 / 240)
    assert jaxnn.accuracy(net, x, np.zeros(256, int), mask) == 1


def test_metrics_r2_equals_scikit_learn():
    targets = X * [1, 2, 3, 4] + 0.5
    expected = sklearn_metrics.r2_score(targets, X, multioutput="variance_weighted")
    assert jaxnn.r2(make_identity_network(4), X, targets) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("low", "threshold"), [(-1, 0), (0, 0.5)])
def test_metrics_on_single_linear_output_threshold_midway_between_labels(low, threshold):
    z, is_high = X[:, :1], X[:, 0] + 0.3 * X[:, 1] > threshold
    actual = jaxnn.accuracy(make_identity_network(1), z, np.where(is_high, 1, low))
    assert actual == pytest.approx(np.mean((z[:, 0] > threshold) == is_high))


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "roc_auc"])
@pytest.mark.parametrize("output", ["linear", "sigmoid"])
def test_metrics_on_single_output_never_threshold_several_classes(name, output):
    net, metric = make_identity_network(1, output), getattr(jaxnn, name)
    with pytest.raises(InputError, match="one output for each class"):
        metric(net, X[:, :1], Y)
    assert np.isnan(jax.jit(metric)(net, X[:, :1], Y))


def test_binary_f1_scores_the_second_class():
    random = np.random.default_rng(0)
    scores, y = random.random((50, 2)), random.integers(0, 2, 50)
    expected = sklearn_metrics.f1_score(y, scores.argmax(axis=1))
    assert jaxnn.f1(make_identity_network(2), scores, y) == pytest.approx(expected)
