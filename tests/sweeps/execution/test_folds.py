import jax
import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import jaxnn
from jaxnn.strategies.cpu import selection as cpu
from jaxnn.sweeps.execution.data import Split, prepare_sweep_data
from jaxnn.sweeps.execution.folds import iterate_splits, parse_folds
from jaxnn.sweeps.grid.expansion import expand_grid
from jaxnn.training.data import TrainingData
from tests.support.sweeps import TRAINING, assert_close, fit_member, list_arrays, make_blobs, run_sweep

KEY_DATA = np.zeros(2, np.uint32)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_sweep_trains_folds_side_by_side_like_lone_fits(compilations, tmp_path, class_weight):
    (x, y), folds = TRAINING, list(KFold(5, shuffle=True, random_state=0).split(TRAINING[0]))
    weighting = {"class_weight": class_weight}
    result = run_sweep(validation=None, folds=iter(folds), seeds=1, out=tmp_path, **weighting)
    assert compilations.count("jit(run_epochs)") <= 1
    assert [member.settings["fold"] for member in result.members] == np.repeat(range(1, 6), 2).tolist()
    for member in result.members:
        training, validation = ((x[rows], y[rows]) for rows in folds[member.settings["fold"] - 1])
        assert_close(
            (member.network.layers, member.history), fit_member(member, training, validation, **weighting)
        )
    assert [len(each.members) for each in result.ranking] == [5, 5]
    assert_close(list_arrays(jaxnn.load_sweep(tmp_path)), list_arrays(result), 0)


def test_parse_folds_with_count_holds_out_each_row_once_and_stratifies():
    folds = parse_folds(4, TrainingData(*TRAINING), KEY_DATA)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(95))
    for training, held_out in folds:
        assert sorted([*training, *held_out]) == list(range(95)) and set(
            np.bincount(TRAINING[1][held_out])
        ) <= {7, 8}


def test_parse_folds_passes_targets_to_splitter_and_explains_missing_groups():
    data = TrainingData(*TRAINING)
    expected = list(StratifiedKFold(3).split(*TRAINING))
    np.testing.assert_equal(parse_folds(StratifiedKFold(3), data, KEY_DATA), expected)
    with pytest.raises(jaxnn.InputError, match=r"splitter.split\(x, y, groups\)"):
        parse_folds(GroupKFold(3), data, KEY_DATA)


@pytest.mark.parametrize(("shift", "expected_row_count"), [(0, 95), (1, 5 * 76)])
def test_prepare_sweep_data_stores_rows_once_where_encodings_agree(shift, expected_row_count):
    data = TrainingData(*TRAINING)
    splits = [
        Split(split.training._replace(x=split.training.x + shift * fold), split.validation, split.rows)
        for fold, split in enumerate(iterate_splits(data, None, parse_folds(5, data, KEY_DATA)))
    ]
    (group,) = prepare_sweep_data(jax.random.key(0), splits, expand_grid({}).configs, 3).groups
    assert len(group.training.x) == expected_row_count
    assert_close(
        np.asarray(group.training.x)[group.training.indices],
        np.stack([each.training.x for each in splits]),
        0,
    )


@pytest.mark.parametrize("has_folds", [False, True])
def test_members_scored_sequentially_have_the_metrics_that_numpy_computes(has_folds, monkeypatch):
    choices, should_score_sequentially = [], cpu.should_score_sequentially

    def record_choice(*arguments):
        choices.append(should_score_sequentially(*arguments))
        return choices[-1]

    monkeypatch.setattr(cpu, "should_score_sequentially", record_choice)
    x, y = make_blobs(3 * cpu.MIN_SCORED_ROWS + 2, 2)
    folds = list(KFold(3).split(x))
    held_out = {"validation": None, "folds": folds} if has_folds else {"validation": (x, y)}
    result = run_sweep((x, y), **held_out, seeds=[0, 1], epochs=3, validate_every=2)
    assert set(choices) == ({True} if jax.default_backend() == "cpu" else set())
    for member in result.members:
        rows = folds[member.settings["fold"] - 1][1] if has_folds else slice(None)
        outputs = x[rows]
        for weights, bias in jax.device_get(member.network.layers):
            outputs = 1 / (1 + np.exp(-outputs @ weights.T - bias))
        cost = np.mean(np.sum((outputs - np.eye(3)[y[rows]]) ** 2, axis=1)) / 2
        assert np.isnan(member.history.validation_cost).tolist() == [True, False, False]
        assert_close(
            (member.history.validation_cost[-1], member.score),
            (cost, np.mean(outputs.argmax(axis=1) == y[rows])),
        )
