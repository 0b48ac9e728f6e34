"""The table comparison scores every learner alike, and the published tables come from the results file."""

import importlib
import json
from pathlib import Path

import numpy as np
import pandas
import pytest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    return importlib.import_module("compare_tables")


def test_split_frame_stratifies_and_omits_target_dropped_columns_and_unlabelled_rows(script):
    cases = importlib.import_module("table_comparison.cases")
    frame = pandas.DataFrame({"x": range(41), "id": range(41), "y": ["b"] * 8 + ["a"] * 32 + [None]})
    split = cases.split_frame(frame, cases.Case("package", "y", True, ("id",)))
    assert (list(split.x_test), np.bincount(split.y_test).tolist()) == (["x"], [8, 2])
    assert sorted([*split.x_train.x, *split.x_test.x]) == list(range(40))


@pytest.mark.parametrize(
    ("is_classification", "predictions", "expected"),
    [(True, [[0.5, 0.5], [0.75, 0.25]], 1.5 * np.log(2)), (False, [3, 4], 3)],
)
def test_measure_learner_scores_log_loss_or_rmse(
    script, monkeypatch, is_classification, predictions, expected
):
    learner = script.LEARNERS["catboost"]._replace(
        distribution="numpy", prepare=lambda _: lambda: predictions
    )
    monkeypatch.setitem(script.LEARNERS, "catboost", learner)
    split = importlib.import_module("table_comparison.cases").Split(
        None, None, [0, 1], [0, 1], is_classification
    )
    assert script.measure_learner("catboost", split)["error"] == pytest.approx(expected)


def test_compare_learners_merges_runs_and_reports_ratios_to_catboost(script, monkeypatch, tmp_path):
    cases, errors = importlib.import_module("table_comparison.cases"), iter([2, 4, 1, 32, 3])

    def call_function(function, *arguments, time_budget=3):
        if function is script.describe_hardware:
            return {"device": "CPU", "core_count": 2}
        return {
            "error": next(errors),
            "cpu_seconds": time_budget,
            "wall_seconds": time_budget,
            "version": "1",
        }

    monkeypatch.setattr(script, "call_in_new_process", call_function)
    monkeypatch.setattr(
        script, "load_split", lambda *_: cases.Split(np.ones((3, 2)), None, [0] * 3, [0], False)
    )
    path = tmp_path / "results.json"
    script.compare_learners(["email", "taxi"], ["catboost"], path)
    script.compare_learners(["email", "taxi"], ["jaxnn-budget"], path)
    script.compare_learners(["taxi"], ["realmlp"], path)
    page = script.report.render_page(
        "a <!-- tables:start --> old <!-- tables:end --> b", json.loads(path.read_text())
    )
    assert "| email | 4 × 2 | RMSE 2.0000 | 3.0 | 0.500 |  |" in page and "old" not in page
    assert "| **Error, geometric mean** |  |  |  | **2.000** | **0.750** (1 of 2 tables) |" in page
    assert "| **Error, median** |  |  |  | **4.250** |" in page
    assert "| **CPU time, geometric mean** |  |  |  | **10.000** |" in page


def test_recipes_page_equals_tables_of_results_file(script):
    if not (results := script.read_results(script.report.RESULTS_PATH)):
        pytest.skip("docs/benchmarks/tables.json does not exist")
    page = script.report.PAGE_PATH.read_text(encoding="utf-8")
    assert script.report.render_page(page, results) == page
