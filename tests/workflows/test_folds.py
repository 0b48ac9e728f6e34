import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold, TimeSeriesSplit

import jaxnn
from jaxnn import InputError
from jaxnn.workflows.folds import describe_fold_leaks, resolve_folds

ROWS = np.arange(60)
DATA = ROWS[:, None] / 7, ROWS % 2


def test_resolve_folds_passes_targets_and_groups_to_splitter():
    problem = jaxnn.prepare(DATA, group=ROWS // 3)
    source = problem.source
    for splitter, groups in ((GroupKFold(3), source.groups), (StratifiedKFold(3), None)):
        expected = list(splitter.split(source.inputs, source.targets, groups))
        rows = (
            problem if groups is not None else jaxnn.prepare((source.inputs, source.targets), test_fraction=0)
        )
        np.testing.assert_equal(resolve_folds(rows, splitter, False), expected)
    assert not describe_fold_leaks(problem, resolve_folds(problem, GroupKFold(3), False))
    assert "group on both sides" in describe_fold_leaks(problem, [(ROWS[:1], ROWS[1:2])])[0]


def test_resolve_folds_passes_rows_to_splitter_in_time_order():
    problem = jaxnn.prepare(DATA, time=-ROWS)
    for training, validation in (folds := resolve_folds(problem, TimeSeriesSplit(3), False)):
        assert problem.source.times[training].max() < problem.source.times[validation].min()
    assert not describe_fold_leaks(problem, folds)
    assert "later rows" in describe_fold_leaks(problem, resolve_folds(problem, KFold(3), False))[0]


@pytest.mark.parametrize("as_pairs", [False, True])
def test_resolve_folds_maps_indices_of_given_rows_past_test_and_unlabelled_rows(as_pairs):
    problem = jaxnn.prepare({"value": ROWS + 0.5, "label": ["", *np.where(ROWS[1:] % 2, "a", "b")]})
    values = np.array(problem.source.inputs.get_text("value"), float).astype(int)
    splitter = PredefinedSplit(ROWS % 3)
    folds = resolve_folds(problem, splitter.split() if as_pairs else splitter, False)
    for fold, (training, validation) in enumerate(folds):
        assert values[validation].tolist() == values[values % 3 == fold].tolist()
        assert len(training) + len(validation) == len(values) == 47


def test_resolve_folds_takes_indices_of_prepared_problem_as_they_are():
    np.testing.assert_equal(resolve_folds(jaxnn.prepare(DATA), [([0, 5], [47])], True), [([0, 5], [47])])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": "3"}, "must be a count"),
        ({"folds": [([0], [60])]}, "from 0 to 59"),
        ({"folds": GroupKFold(2)}, "Pass group="),
        ({"folds": [(ROWS[:50], ROWS[50:])], "time": ROWS}, "only test rows"),
        ({"folds": 2, "validation": DATA}, "not both"),
    ],
)
def test_search_rejects_unusable_folds(options, message):
    with pytest.raises(InputError, match=message):
        jaxnn.search(DATA, **options)


def test_search_with_splitter_trains_and_ranks_with_sample_weights():
    # The rows of weight 0 outnumber the others and have the opposite labels.
    x = np.random.default_rng(0).normal(size=(240, 1))
    weights = (np.arange(240) % 3 == 0) * 1.0
    y = (x[:, 0] > 0) == (weights > 0)
    options = {"recipe": "classic", "hidden": 5, "epochs": 20, "metric": "cost", "test_fraction": 0}
    found = jaxnn.search(
        (x, y), sample_weight=weights, group=np.arange(240) // 6, folds=GroupKFold(2), **options
    )
    assert len(found.result.members) == 2 and min(member.score for member in found.result.members) > -0.15
    assert found.model.predict([[-2.0], [2.0]]).tolist() == [False, True]
