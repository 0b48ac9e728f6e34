import numpy as np
import pandas
import pytest

import jaxnn
from jaxnn.data import splits
from jaxnn.data.duplicates import group_duplicates


def find_duplicates(x, y):
    task = "regression" if y.dtype.kind == "f" else "classification"
    return group_duplicates(jaxnn.Dataset("rows", x, y, task), y)


@pytest.mark.parametrize("is_regression", [False, True])
def test_group_duplicates_matches_numpy_unique_for_copied_measurements(is_regression):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 5)), random.normal(size=200)
    originals = random.integers(0, 200, 500)
    groups = find_duplicates(x[originals], (y if is_regression else (y > 0) * 1)[originals])
    np.testing.assert_array_equal(groups[:, None] == groups, originals[:, None] == originals)
    assert set(groups) == set(range(len(np.unique(originals))))


def test_group_duplicates_equates_missing_values_and_signed_zeros():
    x = np.random.default_rng(0).normal(size=(50, 4))
    x[:2] = [[np.nan, 0.0, 1, 2], [-np.nan, -0.0, 1, 2]]
    assert find_duplicates(x, np.zeros(50, int)).tolist() == [0, *range(49)]


def test_group_duplicates_skips_distinct_rows_and_pictures():
    random, y = np.random.default_rng(0), np.arange(100) % 2
    assert find_duplicates(random.integers(0, 2, (100, 40)), y) is None
    assert find_duplicates(np.tile(random.integers(0, 255, (50, 4, 4), np.uint8), (2, 1, 1)), y) is None


@pytest.mark.parametrize("row_count", [200, 5000])
@pytest.mark.parametrize("target", ["exact class", "noisy class", "exact number", "rating"])
def test_group_duplicates_skips_repeats_of_few_categorical_columns(row_count, target):
    random = np.random.default_rng(0)
    x = random.integers(0, (3, 4, 5), (row_count, 3))
    y = {
        "exact class": x.sum(axis=1) % 2,
        "noisy class": random.integers(0, 3, row_count),
        "exact number": x @ [1.0, 10.0, 100.0],
        "rating": random.integers(1, 6, row_count) * 1.0,
    }[target]
    assert find_duplicates(x, y) is None


def test_group_duplicates_skips_correlated_columns_whose_repeats_disagree_on_target():
    random = np.random.default_rng(0)
    products = random.normal(size=(100, 6))[random.integers(0, 100, 1000)]
    assert find_duplicates(products, (random.random(1000) < 0.2) * 1) is None


def test_group_duplicates_groups_copies_but_not_frequent_row():
    x = np.random.default_rng(0).normal(size=(100, 20))
    groups = find_duplicates(np.vstack([x, x, np.zeros((60, 20))]), np.zeros(260, int))
    assert (groups[:100] == groups[100:200]).all() and len(set(groups[200:])) == 60


def test_group_duplicates_skips_data_with_too_few_distinct_rows_to_split():
    x = np.tile(np.random.default_rng(0).normal(size=(4, 9)), (5, 1))
    assert find_duplicates(x, np.arange(20) % 2) is None


@pytest.mark.parametrize("identifiers", [np.arange(300), [f"r{row}" for row in range(300)]])
def test_prepare_keeps_copies_on_one_side_although_their_identifiers_differ(identifiers):
    random = np.random.default_rng(0)
    frame = pandas.DataFrame(
        {"a": random.normal(size=100), "b": random.normal(size=100), "city": random.choice([*"xyz"], 100)}
    ).assign(label=np.arange(100) % 2)
    frame = pandas.concat([frame] * 3).assign(id=identifiers, comment=random.normal(size=300))
    problem = jaxnn.prepare(frame, target="label", ignore=["comment"])
    assert problem.counts == {"training": 201, "validation": 39, "test": 60}
    assert not set(problem.source.inputs.get_text("a")) & set(problem.test.inputs.get_text("a"))
    for part in (problem, *problem.folds(3)):
        assert not set(part.training[0][:, 0]) & set(part.validation[0][:, 0])


def test_split_tail_keeps_copies_on_one_side():
    x = np.tile(np.random.default_rng(0).normal(size=(60, 3)), (2, 1))
    training, holdout = splits.split_tail(jaxnn.Dataset("rows", x, np.arange(120) % 2), 0.25, 0)
    assert len(x[holdout]) in range(28, 33) and not set(x[training, 0]) & set(x[holdout, 0])
