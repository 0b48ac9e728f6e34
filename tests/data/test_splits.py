from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxnn
from jaxnn.data import splits


def build_dataset(y, task="classification", **roles):
    return jaxnn.Dataset("rows", np.arange(len(y), dtype=float)[:, None], np.asarray(y), task, **roles)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.floats(0, 0.9), st.integers(0, 9))
def test_splits_are_stratified_and_keep_a_training_row_of_every_class(counts, fraction, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    for split in (splits.split_stratified, splits.split_tail):
        training, holdout = (np.arange(len(y))[rows] for rows in split(build_dataset(y), fraction, seed))
        assert sorted([*training, *holdout]) == list(range(len(y)))
        assert set(y[training]) == set(y)
    holdout = splits.split_stratified(build_dataset(y), fraction, seed)[1]
    assert (
        np.abs(np.bincount(y[holdout], minlength=len(counts)) - fraction * np.array(counts)).max() <= 1 + 1e-9
    )


def test_split_folds_holds_each_row_out_once_in_balanced_folds():
    y = np.arange(103) % 4
    holdout = [rows for _, rows in splits.split_folds(build_dataset(y), 5, 0)]
    assert sorted(np.concatenate(holdout)) == list(range(103))
    assert {len(rows) for rows in holdout} == {20, 21}
    assert {count for rows in holdout for count in np.bincount(y[rows])} == {5, 6}


def test_splits_without_duplicates_select_fixed_rows_for_seed():
    data = build_dataset(np.arange(20) % 3)
    assert splits.split_stratified(data, 0.25, 7)[1].tolist() == [3, 4, 11, 18, 19]
    assert splits.split_folds(data, 4, 7)[1][1].tolist() == [3, 4, 11, 18, 19]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 30), min_size=3, max_size=40), st.floats(0.01, 0.95), st.integers(0, 9))
def test_splits_keep_groups_whole_and_no_side_empty(sizes, fraction, seed):
    groups = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)) * 7, sizes))
    data = build_dataset(groups % 2, groups=groups)
    training, holdout = splits.split_stratified(data, fraction, seed)
    assert sorted([*training, *holdout]) == list(range(len(groups))) and len(holdout)
    assert not set(groups[training]) & set(groups[holdout]) and set(data.targets[training]) == {0, 1}
    folds = splits.assign_folds(data, 5, seed)
    assert set(folds) == set(range(min(5, len(sizes))))
    assert len(set(zip(groups, folds, strict=True))) == len(sizes)
    assert np.ptp(np.bincount(folds)) <= max(sizes)


@pytest.mark.parametrize("group_count", [40, 1000])
def test_splits_with_groups_balance_sizes_and_classes_and_follow_seed(group_count):
    groups = np.repeat(np.arange(group_count), np.random.default_rng(0).integers(5, 16, group_count))
    y = (groups % 4 == 0) * 1
    data = build_dataset(y, groups=groups)
    folds = splits.assign_folds(data, 5, 0)
    np.testing.assert_allclose(np.bincount(folds), len(y) / 5, rtol=0.05)
    np.testing.assert_allclose(np.bincount(folds, y), y.sum() / 5, rtol=0.15)
    first, second = (splits.split_stratified(data, 0.2, seed)[1] for seed in (0, 1))
    np.testing.assert_allclose([len(first), y[first].sum()], [len(y) / 5, y.sum() / 5], rtol=0.05)
    assert np.isin(first, second).mean() < 0.6


def test_split_stratified_keeps_only_group_of_rare_class_for_training():
    data = build_dataset([0, 1] * 19 + [1, 2], groups=np.arange(40) // 10)
    for seed in range(8):
        assert 39 in splits.split_stratified(data, 0.75, seed)[0]


def test_assign_folds_merges_groups_that_share_duplicate():
    x = np.random.default_rng(0).normal(size=(200, 4))
    x[100:200:10] = x[:100:10]
    data = replace(build_dataset(np.arange(200) % 2, groups=np.arange(200) // 10), inputs=x)
    folds = splits.assign_folds(data, 5, 0)
    assert (folds[:100] == folds[100:]).all() and np.bincount(folds).tolist() == [40] * 5


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 30), min_size=4, max_size=30), st.floats(0.01, 0.99))
def test_splits_with_times_hold_out_strictly_later_rows(counts, fraction):
    times = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    data = build_dataset(np.arange(len(times)) % 2, times=times)
    training, holdout = splits.split_tail(data, fraction, 0)
    assert times[training].max() < times[holdout].min() and len(training) + len(holdout) == len(times)
    assert abs(len(holdout) - fraction * len(times)) <= max(counts)
    folds = splits.split_folds(data, 3, 0)
    assert len(folds) == 3 and sum(map(len, folds[-1])) == len(times)
    for training, validation in folds:
        assert training.tolist() == np.flatnonzero(times < times[validation].min()).tolist()


def test_assign_folds_with_times_gives_consecutive_periods():
    data = build_dataset(np.arange(6) % 2, times=np.array([5, 4, 3, 2, 1, 0]))
    assert splits.assign_folds(data, 3, 0).tolist() == [2, 2, 1, 1, 0, 0]
    assert splits.assign_folds(data, 9, 0).tolist() == [5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("roles", "holdout_message", "fold_message"),
    [
        ({"groups": np.zeros(8)}, "form 1 group", "number of groups, 1"),
        ({"groups": np.arange(8) % 2}, "a class with no training rows", "number of groups, 2"),
        ({"times": np.zeros(8)}, "the same time", "distinct times"),
        ({"times": np.arange(8), "groups": np.arange(8)}, "cannot be combined", "cannot be combined"),
    ],
)
def test_splits_name_cause_if_groups_or_times_allow_none(roles, holdout_message, fold_message):
    data = build_dataset(np.arange(8) % 2, **roles)
    with pytest.raises(jaxnn.InputError, match=holdout_message):
        splits.split_stratified(data, 0.2, 0)
    with pytest.raises(jaxnn.InputError, match=fold_message):
        splits.split_folds(data, 3, 0)
