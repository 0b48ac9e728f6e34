from dataclasses import replace

import numpy as np
import pandas
import pytest
from sklearn import metrics

import jaxnn
from jaxnn.data.encoding.targets import LabelEncoder
from jaxnn.models.scores import (
    compute_classification_metrics,
    compute_probability_metrics,
    compute_regression_metrics,
    count_confusion,
)
from tests.support.commands import parse_json_output, run_command
from tests.support.models import build_identity_model

WEIGHTS = {"unweighted": None, "weighted": np.random.default_rng(0).integers(0, 4, 200) / 1000}


def generate_probabilities(class_count):
    """Return 200 labels, and informative probabilities with many ties."""
    random = np.random.default_rng(class_count)
    y = random.integers(0, class_count, 200)
    scores = random.integers(1, 5, (200, class_count)) + np.eye(class_count)[y]
    return y, scores / scores.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("class_count", [2, 4])
def test_classification_metrics_equal_scikit_learn(class_count, weights):
    y, probabilities = generate_probabilities(class_count)
    predicted, scores = (
        probabilities.argmax(axis=1),
        probabilities[:, 1] if class_count == 2 else probabilities,
    )
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted, sample_weight=weights),
        "log_loss": metrics.log_loss(y, probabilities, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovr", sample_weight=weights),
        "average_precision": metrics.average_precision_score(y, scores, sample_weight=weights),
    }
    if class_count == 2:
        expected["f1"] = metrics.f1_score(y, predicted, sample_weight=weights)
    confusion = count_confusion(y, predicted, class_count, weights)
    actual = compute_classification_metrics(confusion, class_count == 2)
    assert actual | compute_probability_metrics(y, probabilities, weights) == pytest.approx(expected)


@pytest.mark.parametrize("output_size", [1, 3])
def test_weighted_regression_metrics_equal_scikit_learn(output_size):
    y, noise = np.random.default_rng(0).normal(size=(2, 200, output_size))
    arguments, weights = (y, y + noise / 2), WEIGHTS["weighted"]
    assert compute_regression_metrics(*arguments, (1.0,) * output_size, weights) == pytest.approx(
        {
            "r2": metrics.r2_score(*arguments, sample_weight=weights, multioutput="variance_weighted"),
            "mean_absolute_error": metrics.mean_absolute_error(*arguments, sample_weight=weights),
            "root_mean_squared_error": metrics.mean_squared_error(*arguments, sample_weight=weights) ** 0.5,
        }
    )


def test_probability_metrics_skip_absent_class_and_give_unseen_class_probability_zero():
    y, probabilities = generate_probabilities(3)
    y[y == 2] = 3
    padded = np.pad(probabilities, ((0, 0), (0, 1)))
    arguments = np.eye(4)[y][:, :2], probabilities[:, :2]
    assert compute_probability_metrics(y, probabilities) == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, padded, labels=range(4)),
            "roc_auc": metrics.roc_auc_score(*arguments),
            "average_precision": metrics.average_precision_score(*arguments),
        }
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("label", "average_precision"), [(0, np.nan), (1, 1)])
def test_probability_metrics_of_one_class_have_no_roc_auc(label, average_precision):
    actual = compute_probability_metrics(np.full(3, label), np.full((3, 2), 0.5))
    np.testing.assert_allclose(list(actual.values()), [np.log(2), np.nan, average_precision])


def test_evaluate_command_prints_probability_metrics_only_for_model_with_probabilities(capsys, tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n-2.5,no\n-1.5,yes\n-0.5,no\n1.5,yes\n")
    for activation in ("sigmoid", "sign"):
        jaxnn.save(build_identity_model(LabelEncoder(("no", "yes")), activation), tmp_path / activation)
    out = run_command(capsys, "evaluate", tmp_path / "sigmoid", tmp_path / "rows.csv")[1]
    assert "F1 0.6667, log loss 0.6139, ROC AUC 0.7500, average precision 0.8333" in out
    reports = [
        parse_json_output(run_command(capsys, "evaluate", tmp_path / name, tmp_path / "rows.csv", "--json"))
        for name in ("sigmoid", "sign")
    ]
    assert reports[0].keys() - reports[1].keys() == {"log_loss", "roc_auc", "average_precision"}


def test_evaluate_finds_weight_column_of_training_or_takes_named_one(capsys, tmp_path):
    x = np.arange(40) % 13 - 6.5
    table = pandas.DataFrame(
        {"x": x, "w": np.arange(40) % 3 + 0.5, "y": np.where(x + x % 2 * 4 > 3, "yes", "no")}
    )
    problem = jaxnn.prepare(table, sample_weight="w")
    model = replace(
        build_identity_model(problem.targets, "sigmoid"), encoding=problem.encoding, target_name="y"
    )
    jaxnn.save(model, tmp_path / "model")
    table.assign(other=table.w**2).to_csv(tmp_path / "rows.csv", index=False)
    command = "evaluate", tmp_path / "model", tmp_path / "rows.csv", "--json"
    for options, weights in (((), table.w), (("--sample-weight", "other"), table.w**2)):
        expected = metrics.log_loss(table.y, model.probabilities(table), sample_weight=weights)
        assert parse_json_output(run_command(capsys, *command, *options))["log_loss"] == pytest.approx(
            expected
        )


def test_evaluate_weights_figures_but_counts_rows_in_confusion():
    model = build_identity_model(LabelEncoder((0, 1)), "sigmoid")
    x, y = np.array([[-1.0], [1.0], [2.0]]), np.array([0, 0, 1])
    data = jaxnn.Dataset("rows", x, y, weights=np.array([0.1, 0.6, 0.3]))
    evaluation = jaxnn.evaluate(model, data)
    assert (evaluation.figures["accuracy"], evaluation.confusion.sum()) == (pytest.approx(0.4), 3)
    joined = jaxnn.evaluate(model, replace(data, test=jaxnn.Dataset("rows", x, y)), all_rows=True)
    assert joined.figures["accuracy"] == pytest.approx(2.4 / 4)
    with pytest.raises(jaxnn.InputError, match="weight"):
        jaxnn.evaluate(model, replace(data, weights=np.zeros(3)))
