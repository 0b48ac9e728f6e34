import csv
import io
import os
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

from tests.support.commands import UNSAFE_LABELS, parse_json_output
from tests.support.committees import generate_inputs


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["--version"], f"jaxnn {version('jaxnn-mlp')}\n"), (["predict", "--help"], "--keep")],
)
def test_help_and_version_import_no_heavy_library(arguments, expected):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jaxnn", *arguments], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and expected in process.stdout
    assert "typer" in imported and imported.isdisjoint({"jax", "numpy", "matplotlib", "pyarrow"})


def test_main_replaces_damaged_compilation_cache_entries(loans, loan_model, tmp_path):
    def predict():
        return subprocess.run(
            [sys.executable, "-m", "jaxnn", "predict", loan_model, loans],
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)},
            capture_output=True,
            check=True,
        ).stdout

    expected = predict()
    damaged = {path: path.read_bytes()[:-100] + bytes(100) for path in tmp_path.iterdir()}
    for path, content in damaged.items():
        path.write_bytes(content)
    assert damaged and predict() == expected
    assert all(path.read_bytes() != content for path, content in damaged.items())


def test_commands_escape_users_text(run, loans, loan_model, tmp_path):
    for arguments in (
        ("train", loans, "--epochs", 2),
        ("evaluate", loan_model, loans),
        ("predict", loan_model, loans),
    ):
        code, out, err = run(*arguments)
        assert code == 0 and "[red]no[/red]\\x1b[2J" in out and "\x1b" not in out + err
    rows = list(csv.DictReader(io.StringIO(run("predict", loan_model, loans, "--csv", "--keep", "id")[1])))
    assert [row["id"] for row in rows] == [f"{row:04}" for row in range(240)]
    assert {row["prediction"] for row in rows} == {"'=SUM(A1)", UNSAFE_LABELS[1]}


def test_commands_support_regression(run, tmp_path):
    x = generate_inputs().to_numpy()
    np.savez(tmp_path / "data.npz", x=x, y=300 + 50 * x[:, 0])
    np.savez(tmp_path / "new.npz", x=[[1.0, 0.0, 0.0, 0.0]])
    model = tmp_path / "model"
    result = parse_json_output(
        run("train", tmp_path / "data.npz", "--epochs", 15, "--out", model, "--json", "--figures", tmp_path)
    )
    assert min(result["test_r2"], result["validation_r2"], result["out_of_fold_r2"]) > 0.95
    assert (tmp_path / "learning_curves.png").exists()
    assert parse_json_output(run("evaluate", model, tmp_path / "data.npz", "--json"))["r2"] > 0.95
    assert parse_json_output(run("predict", model, tmp_path / "new.npz", "--json"))["predictions"] == [
        pytest.approx(350, abs=8)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "--hidden", "30x"), "--hidden"),
        (("train", "--hidden", "-3"), "positive"),
        (("train", "--epochs", "many"), "--epochs"),
        (("train", "--learning-rate", "nan"), "learning_rate"),
        (("train", "--batch-size", "0"), "batch_size"),
        (("train", "--seed", "1", "--seed", "2"), "one value"),
        (("train", "--hidden", "2000000,2000000"), "GB"),
        (("train", "missing.csv"), "no such file"),
        (("train", "--out", __file__), "already exists"),
        (("sweep", "--learning-rate", "0.1,0.01"), "repeat the option"),
        (("sweep", "--batch-size", "16,32"), "repeat the option"),
        (("sweep", "--optimizer", "sgd,adam"), "repeat the option"),
        (("train", "--date-order", "backwards"), "date_order"),
        (("sweep", "--seeds", "0"), "seeds"),
        (("sweep", "--folds", "1"), "folds"),
        (("evaluate", __file__), "not a model"),
    ],
)
def test_main_reports_invalid_input_with_exit_code_2(run, arguments, message):
    code, out, err = run(*arguments, "--json")
    assert (code, out) == (2, "")
    assert message in err and "Traceback" not in err


def test_main_reports_divergence_with_exit_code_1(run, loans):
    code, _, err = run("train", loans, "--learning-rate", 1e30)
    assert code == 1 and "diverged at epoch" in err


def test_main_names_the_file_when_the_disk_is_full(run, loans, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    code, _, err = run("train", loans, "--recipe", "perceptron", "--out", tmp_path / "model")
    assert (code, err) == (1, f"Error: {tmp_path / 'model'}: No space left on device.\n")
