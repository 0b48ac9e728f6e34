"""The tour, run once through its command, against independently known values."""

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

import jaxnn
from jaxnn import tutorial
from jaxnn.cli.tour import tour as command


@pytest.mark.optimized
def test_tour_reports_known_values_and_writes_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output_directory, steps, tour = tmp_path / "jaxnn-tour", [], tutorial.tour
    output_directory.mkdir()
    (output_directory / "notes.txt").write_text("mine")
    monkeypatch.setattr(tutorial, "tour", lambda *arguments: steps.extend(tour(*arguments)))
    monkeypatch.setattr("jaxnn.tutorial.networks.HIDDEN_SIZES", [3, 10, 30])  # each size is compiled
    app = typer.Typer()
    app.command()(command)
    stdout = " ".join(CliRunner().invoke(app, [], catch_exceptions=False).stdout.split())
    credit, logic, sigmoid, descent, digits, capacity = (step.numbers for step in steps)

    assert "The data is synthetic" in stdout
    assert credit["right"] == credit["applicants"]
    assert credit["weights"][0] > 0 > credit["weights"][1]
    assert (np.diff(list(credit["fires"].values())) > 0).all()

    assert {name: report["converged"] for name, report in logic["gates"].items()} == {
        "AND": True,
        "OR": True,
        "XOR": False,
    }
    assert logic["xor"] == [-1, 1, 1, -1]
    expected_excess = {sides: sides * np.tan(np.pi / sides) / np.pi - 1 for sides in (3, 4, 8, 32)}
    assert logic["excess_area"] == pytest.approx(expected_excess, abs=0.003)

    assert sigmoid["seeds"] / 3 < sigmoid["solved"] < sigmoid["seeds"]
    assert sigmoid["outputs"] == pytest.approx([0, 1, 1, 0], abs=0.1)

    assert (descent["true_change"], descent["estimated_change"]) == pytest.approx((-3.24, -3.6), abs=1e-5)
    assert descent["final_costs"] == pytest.approx(
        {rate: 9 * (1 - 2 * rate) ** 10 for rate in (0.1, 0.8, 1.1)}, rel=1e-4
    )

    assert digits["parameters"] == 785 * 30 + 31 * 10
    assert digits["test_accuracy"] > 0.9
    assert f"accuracy is {digits['test_accuracy']:.1%}" in stdout

    means = [mean for mean, _ in capacity["accuracy_by_hidden"].values()]
    assert means[0] < means[1] < means[-1]
    assert capacity["overfitted"]["accuracy"] > capacity["overfitted"]["validation_accuracy"] + 0.15
    assert capacity["overfitted"]["validation_cost"] > 1.1 * capacity["lowest_validation_cost"]

    files = [path.resolve() for step in steps for path in step.files]
    assert {*files, output_directory / "notes.txt"} == set(output_directory.iterdir())
    assert all(step.files for step in steps)
    assert all(np.std(Image.open(path).convert("L")) > 10 for path in files)


def test_tour_rejects_conflicting_paths_before_training(tmp_path):
    (tmp_path / "6_overfitting.png").write_text("mine")
    with pytest.raises(jaxnn.InputError, match="not a figure that jaxnn wrote"):
        tutorial.tour(tmp_path)
    with pytest.raises(jaxnn.InputError, match="Cannot create the directory"):
        tutorial.tour(tmp_path / "6_overfitting.png")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
