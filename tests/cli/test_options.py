import pytest

from tests.support.commands import parse_json_output


@pytest.fixture
def visits(tmp_path):
    rows = [f"{row / 7},{'ab'[row % 2]},c{row // 10},{row // 20},{row % 3}" for row in range(100)]
    (tmp_path / "visits.csv").write_text("\n".join(["size,label,clinic,week,share", *rows]))
    return tmp_path / "visits.csv"


@pytest.mark.parametrize(
    ("options", "expected_counts"),
    [
        (("--group", "clinic", "--validation", 0.1), [70, 10, 20]),
        (("--time", "week", "--validation", 0.1), [60, 20, 20]),
        (("--validation", "visits.csv"), [80, 100, 20]),
    ],
)
def test_train_passes_split_options(run, visits, monkeypatch, options, expected_counts):
    monkeypatch.chdir(visits.parent)
    command = "train", visits, "--target", "label", "--recipe", "perceptron", "--json"
    assert list(parse_json_output(run(*command, *options))["rows"].values()) == expected_counts


def test_train_names_cause_for_invalid_sample_weight_column(run, visits):
    code, _, err = run("train", visits, "--target", "label", "--sample-weight", "clinic")
    assert code == 2 and "needs a number" in err
