import csv
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from sklearn import metrics

import jaxnn
from jaxnn import InputError
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler
from jaxnn.models.calibration import calibrate_model
from jaxnn.models.intervals import MAX_STORED_RESIDUALS, select_half_width
from tests.support.commands import parse_json_output, run_command
from tests.support.models import build_identity_model

CLASSIFIER = build_identity_model(LabelEncoder(("no", "yes")), "sigmoid")
REGRESSOR = build_identity_model(TargetScaler((100.0,), (10.0,)))


def calibrate_on_residuals(residuals):
    return calibrate_model(REGRESSOR, np.zeros((len(residuals), 1)), np.reshape(residuals, (-1, 1)))


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "f1"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_calibrate_model_chooses_threshold_that_maximizes_scikit_learn_metric(metric, is_weighted):
    random = np.random.default_rng(0)
    x = random.normal(size=(120, 1)).round(1)
    y = (x[:, 0] + random.normal(0, 0.7, 120) > 1).astype(int)
    weights = random.integers(0, 5, 120) if is_weighted else None
    model = calibrate_model(CLASSIFIER, CLASSIFIER.outputs(x), y, weights, metric)
    score = getattr(metrics, f"{metric}_score")
    expected = max(score(y, x[:, 0] > cutoff, sample_weight=weights) for cutoff in (-9, *np.unique(x)))
    assert model.threshold > 0.5
    assert score(y, model.predict(x) == "yes", sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "y", "expected"),
    [
        ([0.1, 0.2, 0.9], [0, 0, 1], 0.5),
        ([0.1, 0.2, 0.4, np.nan], [0, 1, 1, 0], 0.15),
        ([0.2, 0.2, 0.2], [1, 1, 0], 0.1),
        ([1.0, 1.0, 1.0], [0, 0, 1], 1.0),
    ],
)
def test_calibrate_model_threshold_equals_value_worked_by_hand(scores, y, expected):
    model = calibrate_model(CLASSIFIER, np.array(scores)[:, None], y, metric=jaxnn.accuracy)
    assert model.threshold == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "y", "metric"),
    [
        (CLASSIFIER, [0, 1], None),
        (CLASSIFIER, [0, 1], "roc_auc"),
        (CLASSIFIER, [1, 1], "f1"),
        (build_identity_model(CLASSIFIER.targets, "sign"), [0, 1], "accuracy"),
        (build_identity_model(LabelEncoder((0, 1, 2)), "softmax", 3), [0, 1], "accuracy"),
    ],
)
def test_calibrate_model_stores_no_threshold_where_none_applies(model, y, metric):
    assert calibrate_model(model, np.full((2, model.output_size), 0.3), y, metric=metric).threshold is None


def test_predict_and_evaluate_apply_stored_threshold(capsys, tmp_path):
    jaxnn.save(replace(CLASSIFIER, threshold=0.2), tmp_path / "model")
    (tmp_path / "rows.csv").write_text("x\n-2.5\n-1.0\n")
    _, out, _ = run_command(capsys, "predict", tmp_path / "model", tmp_path / "rows.csv", "--csv")
    assert out.splitlines()[2] == "yes,0.268941,0.731059,0.268941"
    data = np.array([[-2.5], [-1.0]]), np.array(["no", "yes"])
    assert jaxnn.evaluate(jaxnn.load(tmp_path / "model"), data).figures["accuracy"] == 1


@pytest.mark.parametrize("row_count", [9, 19, 99, 2048])
@pytest.mark.parametrize("coverage", ["0.07", "0.5", "0.8", "0.9"])
def test_predict_interval_uses_finite_sample_quantile(row_count, coverage):
    model = calibrate_on_residuals(-np.arange(row_count, 0, -1.0))
    rank = math.ceil((row_count + 1) * Fraction(coverage))
    low, high = model.predict_interval([[0.0], [1.0]], coverage=float(coverage))
    assert (low.tolist(), high.tolist()) == (
        [100 - 10 * rank, 110 - 10 * rank],
        [100 + 10 * rank, 110 + 10 * rank],
    )


@pytest.mark.parametrize(("row_count", "coverage"), [(9, 0.9), (29, 0.8)])
def test_predict_interval_covers_new_rows_at_requested_rate(row_count, coverage):
    # The uncorrected quantile would cover 82% and 78%.
    trials = np.random.default_rng(0).standard_t(2, (1000, row_count + 100))
    rates = []
    for noise in trials:
        low, high = calibrate_on_residuals(noise[:row_count]).predict_interval(np.zeros((100, 1)), coverage)
        targets = 100 + 10 * noise[row_count:]
        rates.append(np.mean((low <= targets) & (targets <= high)))
    assert np.mean(rates) == pytest.approx(coverage, abs=0.008)


def test_calibrate_model_bounds_stored_residuals_and_never_narrows_interval():
    residuals = calibrate_on_residuals(np.arange(1.0, 10**6)).residuals
    assert len(residuals.ranks) <= MAX_STORED_RESIDUALS
    for coverage in (0.1, 0.5, 0.9, 0.99, 0.9999, 0.999999):
        excess = select_half_width(residuals, coverage).item() / 1e7 - coverage
        assert -1e-12 <= excess <= min(0.001, 0.015 * (1 - coverage))


def test_predict_interval_has_width_for_each_output_and_skips_rows_without_weight_or_prediction():
    model = build_identity_model(TargetScaler((0.0, 0.0), (1.0, 10.0)), size=2)
    outputs, y = np.array([[0, 0], [0, 0], [np.nan, np.nan]]), np.array([[1, -2], [50, 50], [50, 50]])
    low, high = calibrate_model(model, outputs, y, [1, 0, 1]).predict_interval([[0, 0]], 0.5)
    assert (low.tolist(), high.tolist()) == ([[-1, -20]], [[1, 20]])


@pytest.mark.parametrize(
    ("model", "coverage", "message"),
    [
        (REGRESSOR, 0.9, "no residuals"),
        (CLASSIFIER, 0.9, "regression"),
        (calibrate_on_residuals(np.ones(18)), 0.95, "at least 19 .* has 18.*18/19"),
        *((REGRESSOR, coverage, "between 0 and 1") for coverage in (0, 1, 90, np.nan, "0.9")),
    ],
)
def test_predict_interval_error_names_the_cause(model, coverage, message):
    with pytest.raises(InputError, match=message):
        model.predict_interval([[0.0]], coverage)


def test_predict_command_prints_interval_in_each_format(capsys, tmp_path):
    jaxnn.save(calibrate_on_residuals(np.arange(1.0, 10)), tmp_path / "model")
    (tmp_path / "rows.csv").write_text("x\n0.5\n")
    command = "predict", tmp_path / "model", tmp_path / "rows.csv", "--interval"
    report = parse_json_output(run_command(capsys, *command, 0.8, "--json"))
    assert [report[key] for key in ("predictions", "low", "high", "coverage")] == [[105], [25], [185], 0.8]
    for rows in (
        csv.reader(run_command(capsys, *command, 0.8, "--csv")[1].splitlines()),
        map(str.split, run_command(capsys, *command, 0.8)[1].splitlines()),
    ):
        header, row = rows
        assert (header, list(map(float, row))) == (["prediction", "low", "high"], [105, 25, 185])
    code, out, err = run_command(capsys, *command, 0.95)
    assert (code, out) == (2, "") and "at least 19" in err
