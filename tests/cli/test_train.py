import csv
import shutil

import pytest

import jaxnn
from tests.support.commands import UNSAFE_LABELS, parse_json_output


def test_train_prints_device_settings_epochs_and_test_accuracy(run):
    code, out, _ = run("train", "--recipe", "classic", "--epochs", 2, "--verbose")
    assert code == 0
    for part in ("Device", "learning rate 3", "\n    1  ", "\n    2  ", "Test accuracy"):
        assert part in out


@pytest.mark.parametrize(("recipe", "sizes"), [("classic", [784, 30, 10]), ("perceptron", [784, 10])])
def test_train_json_has_sizes_scores_and_history(run, recipe, sizes):
    result = parse_json_output(run("train", "--recipe", recipe, "--epochs", 4, "--json"))
    assert result["sizes"] == sizes
    assert min(result["test_accuracy"], result["validation_accuracy"]) > 0.85
    assert (
        len(next(iter(result["history"].values())) if recipe == "classic" else result["history"]["mistakes"])
        == 4
    )


def test_sweep_json_marks_diverged_members(run, loans):
    rates = ("--learning-rate", 0.01, "--learning-rate", 1e30)
    result = parse_json_output(run("sweep", loans, "--hidden", "8,4", *rates, "--seeds", 2, "--json"))
    summary = [
        (m["hidden"], m["seed"], m["status"], m["validation_accuracy"] is None) for m in result["members"]
    ]
    assert summary == [([8, 4], seed, s, s == "diverged") for s in ("ok", "diverged") for seed in (0, 1)]
    assert result["best"]["learning_rate"] == 0.01
    assert result["best"]["test_accuracy"] > 0.9
    assert "2 diverged at epoch 1" in run("sweep", loans, "--hidden", "8,4", *rates, "--seeds", 2)[1]


def test_train_refuses_to_overwrite_its_data(run, loans):
    before = loans.read_bytes()
    assert run("train", loans, "--out", loans, "--overwrite")[0] == 2
    with pytest.raises(jaxnn.InputError, match="holds the data"):
        jaxnn.train(test=loans, out=loans, overwrite=True)
    assert loans.read_bytes() == before


def test_train_estimates_noise_once(run, loans, monkeypatch):
    calls = []
    monkeypatch.setattr("jaxnn.recipes.selection.estimate_noise", lambda x, y: calls.append(len(x)) or 0.0)
    assert run("train", loans, "--bags", 1)[0] == 0
    assert calls == [160]


def test_reading_options_reach_every_command_and_the_summary(run, tmp_path):
    path, model = tmp_path / "data.csv", tmp_path / "model"
    path.write_bytes(
        "".join(
            f"{row % 2 * 5},{row * 37 % 99}25|{'да' if row % 2 else 'нет'}\n" for row in range(40)
        ).encode("koi8-r")
    )
    options = ("--encoding", "koi8-r", "--delimiter", "|", "--decimal", ",", "--no-header")
    training = ("train", path, "--recipe", "perceptron", *options)
    assert "Format    encoding koi8-r; delimiter |; decimal ,; header False" in run(*training)[1]
    summary = parse_json_output(run(*training, "--out", model, "--json"))
    assert summary["format"] == {"encoding": "koi8-r", "delimiter": "|", "decimal": ",", "header": False}
    assert summary["labels"] == ["да", "нет"]
    path.write_bytes("0.5;нет\n5.5;да\n".encode("cp866"))
    options = ("--encoding", "cp866", "--delimiter", ";", "--decimal", ".", "--no-header", "--json")
    assert parse_json_output(run("evaluate", model, path, *options))["accuracy"] == 1
    assert parse_json_output(run("predict", model, path, *options))["predictions"] == ["нет", "да"]


def test_train_passes_budget_sampling_and_strategy_options(run, loans, tmp_path):
    expected = {"steps": 7, "train_size": 50, "label_noise": 0.1, "init_scale": 0.5, "validate_every": 2}
    expected |= {"strategy": "reference", "activation": "gelu", "batch_size": 25}
    arguments = [item for name, value in expected.items() for item in (f"--{name.replace('_', '-')}", value)]
    code, out, err = run("train", loans, *arguments, "--bootstrap", "-v", "--out", tmp_path / "model")
    assert code == 0, err
    assert "\n    4  " in out and "\n    5  " not in out
    assert (expected | {"bootstrap": True}).items() <= jaxnn.load(tmp_path / "model").settings.items()


def test_train_with_numeric_and_max_year_stores_the_overrides(run, tmp_path):
    rows = [f"{row % 3:02},15/6/{row + 20},{'ab'[row % 2]}" for row in range(40)]
    (tmp_path / "data.csv").write_text("\n".join(["code,born,y", *rows]))
    command = "train", tmp_path / "data.csv", "--recipe", "perceptron", "--json"
    columns = parse_json_output(run(*command, "--numeric", "code", "--max-year", 1999))["columns"]
    assert columns["code"].startswith("number") and "1999" in columns["born"]


def test_train_refuses_to_overwrite_its_validation_data(run, loans, tmp_path):
    path = shutil.copy(loans, tmp_path / "validation.csv")
    for option in ("--out", "--out-of-fold"):
        code, _, err = run("train", loans, "--validation", path, option, path, "--overwrite")
        assert code == 2 and "holds the data" in err
    with pytest.raises(jaxnn.InputError, match="holds the data"):
        jaxnn.train(loans, validation=path, out=path, overwrite=True)
    assert path.read_bytes() == loans.read_bytes()


def test_train_prints_scores_if_quiet_a_summary_by_default_and_epochs_if_verbose(run, loans):
    quiet, default, verbose = (
        run("train", loans, "--epochs", 40, *options)[1] for options in (["--quiet"], [], ["--verbose"])
    )
    assert [line.split()[0] for line in quiet.splitlines()] == ["Out-of-fold", "Test"]
    assert default.endswith(quiet) and "192 training, 48 test rows" in default
    assert len(default.splitlines()) < 25 and "\n    1  " not in default
    assert verbose.endswith(quiet) and all(f"\n{epoch:5}  " in verbose for epoch in range(1, 41))


@pytest.mark.parametrize(("options", "row_count"), [((), 192), (("--validation", 0.2), 154)])
def test_out_of_fold_csv_indexes_the_rows_of_the_file(run, loans, tmp_path, options, row_count):
    header, *rows = csv.reader(loans.read_text().splitlines())
    rows[3:3] = [[f"09{number:02}", 50.5, "Oslo", ""] for number in range(7)]
    with (tmp_path / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    command = "train", tmp_path / "data.csv", "--out-of-fold", tmp_path / "predictions.csv", *options
    report = parse_json_output(run(*command, "--epochs", 40, "--json"))
    records = list(csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines()))
    assert len({record["index"] for record in records}) == len(records) == row_count
    cells = dict(zip(UNSAFE_LABELS, ("'=SUM(A1)", UNSAFE_LABELS[1]), strict=True))
    expected = [cells[rows[int(record["index"])][-1]] for record in records]
    assert [record["target"] for record in records] == expected
    accuracy = sum(record["prediction"] == record["target"] for record in records) / row_count
    assert report["out_of_fold_accuracy"] == pytest.approx(accuracy) and accuracy > 0.9


@pytest.mark.parametrize(
    ("options", "message"), [(("--bags", 1), "needs a committee"), (("--out", "result"), "the same file")]
)
def test_train_refuses_invalid_out_of_fold_option(run, loans, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    code, _, err = run("train", loans, "--out-of-fold", "result", *options)
    assert code == 2 and message in err and not list(tmp_path.iterdir())
