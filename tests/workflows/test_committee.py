from functools import partial

import numpy as np
import pytest
from sklearn import metrics

import jaxnn
from tests.support.committees import (
    INPUT_NAMES,
    ROW_COUNT,
    TRAINING_ROW_COUNT,
    generate_classification_table,
    generate_inputs,
    generate_regression_table,
)
from tests.support.onnx_models import run_onnx, to_onnx_columns
from tests.support.sweeps import assert_close, count_trained_epochs

TABLE = generate_classification_table()
REGRESSION_TABLE = generate_regression_table()

train_briefly = partial(jaxnn.train, epochs=15)


@pytest.fixture(scope="module")
def classification_run():
    return jaxnn.train(TABLE, metric="f1")


@pytest.fixture(scope="module")
def regression_run():
    return train_briefly(REGRESSION_TABLE)


def test_train_uses_every_row_outside_the_test_split(classification_run):
    indices = np.concatenate(
        [classification_run.out_of_fold_indices, classification_run.test.data.inputs.row_indices]
    )
    assert sorted(indices) == list(range(ROW_COUNT))
    assert [len(split) for split in classification_run.model.fingerprints] == [TRAINING_ROW_COUNT, 0, 96]


def test_train_on_prepared_problem_equals_train_on_its_data(regression_run):
    run = train_briefly(jaxnn.prepare(REGRESSION_TABLE))
    assert_close(run.model.network, regression_run.model.network, 0)


def test_out_of_fold_prediction_of_each_row_comes_from_one_fold(regression_run):
    model, fold_count = regression_run.model, regression_run.model.settings["bags"]
    x = model.encode(REGRESSION_TABLE.iloc[regression_run.out_of_fold_indices])[0]
    outputs = np.array([jaxnn.Model(network).outputs(x) for network in model.networks])
    fold_outputs = outputs.reshape(-1, fold_count, len(x), 1).mean(axis=0)
    predictions = np.array([model.decode(each).values for each in fold_outputs])
    errors = abs(predictions - regression_run.out_of_fold.prediction.values)
    assert errors.min(axis=0).max() < 1e-3
    assert np.ptp(np.bincount(errors.argmin(axis=0), minlength=fold_count)) <= 2


def test_out_of_fold_scores_equal_scikit_learn(regression_run):
    targets = REGRESSION_TABLE.y[regression_run.out_of_fold_indices]
    expected = metrics.r2_score(targets, regression_run.out_of_fold.prediction.values)
    assert regression_run.out_of_fold.figures["r2"] == pytest.approx(expected)
    assert regression_run.validation == pytest.approx(expected, abs=1e-5) and expected > 0.9


def test_out_of_fold_accuracy_is_at_chance_for_random_labels():
    table = generate_inputs().assign(y=np.random.default_rng(1).integers(0, 2, ROW_COUNT))
    assert 0.4 < jaxnn.train(table).out_of_fold.figures["accuracy"] < 0.6


def test_small_folds_share_the_epoch_with_the_lowest_mean_out_of_fold_cost():
    table = generate_inputs(450).assign(y=np.random.default_rng(1).integers(0, 2, 450))
    run = train_briefly(table, optimizer="adam", hidden=16)
    costs = run.history.validation_cost
    assert run.history.best_epoch == costs.argmin() + 1 < len(costs)
    assert run.out_of_fold.figures["log_loss"] == pytest.approx(costs.min(), abs=1e-4)
    # Each fold has 60 rows, and the 4 repeats that pad it must not count.
    accuracy = run.history.validation_accuracy[costs.argmin()]
    assert run.out_of_fold.figures["accuracy"] == pytest.approx(accuracy, abs=1e-4)


def test_train_extrapolates_an_exact_linear_target():
    table, other = generate_inputs(), generate_inputs(seed=1)
    model = jaxnn.train(table.assign(y=table.a - 2 * table.b)).model
    other[["a", "b"]] *= 2
    assert (
        metrics.r2_score(other.a - 2 * other.b, model.decode(model.outputs(model.encode(other)[0])).values)
        > 0.99
    )


def test_out_of_fold_accuracy_is_at_chance_for_repeated_patients_only_with_group():
    patients, random = np.arange(2000) // 10, np.random.default_rng(0)
    x = random.normal(size=(200, 12))[patients] + random.normal(0, 0.01, (2000, 12))
    data = x, (random.permutation(200) % 2)[patients]
    assert train_briefly(data, bags=2).out_of_fold.figures["accuracy"] > 0.9
    assert 0.35 < train_briefly(data, bags=2, group=patients).out_of_fold.figures["accuracy"] < 0.65


def test_train_with_time_reports_only_the_latest_fold():
    run, order = train_briefly(TABLE, time="d"), np.argsort(TABLE.d.to_numpy())
    fold_size = TRAINING_ROW_COUNT // run.model.settings["bags"]
    assert set(run.out_of_fold_indices) == set(order[TRAINING_ROW_COUNT - fold_size : TRAINING_ROW_COUNT])
    assert run.validation == pytest.approx(run.out_of_fold.figures["accuracy"])
    assert run.model.networks[0].embedding.columns == (0, 1, 2)


def test_out_of_fold_indices_skip_dropped_rows_and_validation_rows():
    table = generate_regression_table(ROW_COUNT + 150)
    table.loc[:59:2, "y"] = np.nan
    run = train_briefly(table, validation=0.2)
    assert len(run.out_of_fold_indices) == TRAINING_ROW_COUNT
    np.testing.assert_allclose(run.out_of_fold.data.targets, table.y[run.out_of_fold_indices], rtol=1e-6)
    assert metrics.r2_score(table.y[run.out_of_fold_indices], run.out_of_fold.prediction.values) > 0.9


def test_train_with_validation_data_scores_it_and_does_not_train_on_it(regression_run):
    validation = generate_regression_table(96, seed=1)
    run = train_briefly(REGRESSION_TABLE, validation=validation)
    assert_close(run.model.network, regression_run.model.network, 0)
    assert run.validation == pytest.approx(
        metrics.r2_score(validation.y, run.model.predict(validation)), abs=1e-5
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 0.25),
        ({"class_weight": "balanced"}, 0.5),
        ({"class_weight": {"rare": 9}}, 0.75),
        ({"sample_weight": np.tile([6, 1, 1, 1], ROW_COUNT // 4)}, 2 / 3),
    ],
)
def test_weights_determine_probability_for_uninformative_inputs(options, expected):
    table = generate_inputs().assign(y=["rare", "common", "common", "common"] * (ROW_COUNT // 4))
    model = train_briefly(table, **options).model
    assert model.probabilities(generate_inputs(seed=1))[:, 1].mean() == pytest.approx(expected, abs=0.06)


def test_stored_threshold_maximizes_out_of_fold_f1(classification_run):
    model, evaluation = classification_run.model, classification_run.out_of_fold
    is_positive = TABLE.y[classification_run.out_of_fold_indices] == "yes"
    scores = evaluation.prediction.probabilities[:, 1]
    precision, recall, _ = metrics.precision_recall_curve(is_positive, scores)
    expected = (2 * precision * recall / (precision + recall).clip(1e-12)).max()
    assert metrics.f1_score(is_positive, scores > model.threshold) == pytest.approx(expected)
    assert evaluation.figures["f1"] == pytest.approx(expected)
    np.testing.assert_array_equal(
        model.predict(TABLE) == "yes", model.probabilities(TABLE)[:, 1] > model.threshold
    )


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_predict_interval_covers_new_rows(regression_run, coverage):
    table = generate_regression_table(2000, seed=1)
    low, high = regression_run.model.predict_interval(table, coverage=coverage)
    assert table.y.between(low, high).mean() == pytest.approx(coverage, abs=0.06)


def test_saved_committee_keeps_its_predictions_and_calibration(classification_run, regression_run, tmp_path):
    for name, run in (("classifier", classification_run), ("regressor", regression_run)):
        jaxnn.save(run.model, tmp_path / name)
    classifier, regressor = (jaxnn.load(tmp_path / name) for name in ("classifier", "regressor"))
    assert classifier.threshold == classification_run.model.threshold
    assert_close(classifier.probabilities(TABLE), classification_run.model.probabilities(TABLE), 0)
    assert_close(regressor.predict_interval(TABLE), regression_run.model.predict_interval(TABLE), 0)


def test_explain_ranks_the_informative_column_of_a_committee_first(regression_run):
    (name, first), (_, second), *_ = jaxnn.explain(regression_run.model, TABLE).importance.columns.items()
    assert name == "a" and first > 5 * second


@pytest.mark.filterwarnings("ignore:Column 'a'")
def test_onnx_equals_trained_committee(classification_run, regression_run):
    inputs = 2 * generate_inputs(seed=1)
    inputs.loc[::7, "a"] = np.nan
    columns = to_onnx_columns({name: inputs[name].tolist() for name in INPUT_NAMES})
    classifier, regressor = classification_run.model, regression_run.model
    outputs = run_onnx(classifier, columns)
    assert_close(outputs["probabilities"], classifier.probabilities(inputs))
    assert outputs["predictions"].ravel().tolist() == classifier.predict(inputs).tolist()
    assert_close(run_onnx(regressor, columns)["predictions"].ravel(), regressor.predict(inputs), 1e-2)


def test_train_after_interruption_resumes_to_same_committee(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxnn.fitting.host_loop.MAX_EPOCHS_PER_CALL", 4)
    monkeypatch.setattr("jaxnn.sweeps.execution.executor.MIN_CHECKPOINT_SECONDS", 0)
    path, all_updates, resumed_updates = tmp_path / "model", [], []

    def interrupt_training(update):
        if update.done > 0.5:
            raise KeyboardInterrupt

    expected = jaxnn.train(TABLE, epochs=16, progress=all_updates.append)
    with pytest.raises(KeyboardInterrupt):
        jaxnn.train(TABLE, epochs=16, out=path, progress=interrupt_training)
    assert not path.exists()
    resumed = jaxnn.train(TABLE, epochs=16, out=path, progress=resumed_updates.append)
    assert_close((jaxnn.load(path).network, resumed.history), (expected.model.network, expected.history), 0)
    assert 0 < count_trained_epochs(resumed_updates) < count_trained_epochs(all_updates)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("time_budget", [None, 1000])
def test_train_raises_on_diverged_committee_and_leaves_no_file(tmp_path, time_budget):
    with pytest.raises(jaxnn.TrainingError, match="diverged at epoch"):
        jaxnn.train(REGRESSION_TABLE, learning_rate=1e30, time_budget=time_budget, out=tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_train_learns_table_without_numeric_column():
    colors, sizes = np.random.default_rng(0).integers(0, 8, (2, 200))
    table = {"color": [f"color {i}" for i in colors], "size": [f"size {i}" for i in sizes], "y": colors % 2}
    run = train_briefly(table, bags=2)
    assert run.out_of_fold.figures["accuracy"] > 0.95 and run.test.figures["accuracy"] > 0.95


def test_train_on_one_row_gives_one_network_that_predicts_its_target():
    x = np.array([[1.0, 2.0]])
    run = jaxnn.train((x, [7.5]), task="regression")
    assert (len(run.model.networks), run.out_of_fold, run.test) == (1, None, None)
    assert run.model.predict(x) == pytest.approx([7.5], abs=0.1)
