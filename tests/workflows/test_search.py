import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import jaxnn
from jaxnn import InputError
from tests.support.sweeps import assert_close, fit_member, list_arrays, read_files, write_table

OPTIONS = {"recipe": "classic", "hidden": 5, "learning_rate": [0.0, 2.0], "seeds": 2, "epochs": 10}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("data") / "trees.csv")


@pytest.fixture(scope="module")
def searched(table, tmp_path_factory):
    out = tmp_path_factory.mktemp("search")
    return out, jaxnn.search(table, **OPTIONS, out=out)


@pytest.fixture(scope="module")
def cross_validated(table, tmp_path_factory):
    out, updates = tmp_path_factory.mktemp("folds"), []
    options = OPTIONS | {"seeds": iter([0, 1]), "folds": 2, "committee": 2}
    return out, jaxnn.search(table, **options, out=out, progress=updates.append), updates


def test_search_model_is_best_member_and_train_repeats_it(table, searched):
    out, found = searched
    best = found.result.best.members[0]
    assert best.settings["learning_rate"] == 2
    assert_close(jaxnn.load(out / "best.safetensors").network, best.network, 0)
    run = jaxnn.train(table, recipe="classic", hidden=5, learning_rate=2.0, epochs=10, seed=best.seed)
    assert_close(run.model.network, found.model.network)
    assert run.test.figures["accuracy"] == found.test.figures["accuracy"] > 0.6


def test_search_reports_hold_result(searched):
    out, found = searched
    ranking, members, epochs = (
        pd.read_csv(out / f"{name}.csv") for name in ("ranking", "members", "histories")
    )
    assert ranking.learning_rate.tolist() == [2, 0] and ranking.members.tolist() == [2, 2]
    assert ranking.mean_score.tolist() == pytest.approx([each.mean for each in found.result.ranking])
    assert members.score.tolist() == pytest.approx([member.score for member in found.result.members])
    assert "élm" in " ".join(members.warnings.dropna())
    assert epochs.epoch.tolist() == [*range(1, 11)] * 4
    assert_close(epochs.cost.to_numpy(), np.concatenate([m.history.cost for m in found.result.members]), 1e-7)
    figures = list(out.glob("*.png"))
    assert len(figures) == 2
    for file in figures:
        with Image.open(file) as picture:
            assert np.asarray(picture).std() > 0


def test_search_trains_each_fold_on_its_own_encoding(table, cross_validated):
    out, found, _ = cross_validated
    assert [len(each.members) for each in found.result.ranking] == [4, 4]
    for fold, part in enumerate(jaxnn.prepare(table).folds(2), 1):
        assert (
            np.abs(part.training[0].mean(axis=0)).max() < 1e-4 < np.abs(part.validation[0].mean(axis=0)).max()
        )
        members = [member for member in found.result.members if member.settings["fold"] == fold]
        scores = [float(jaxnn.accuracy(member.network, *part.validation)) for member in members]
        assert [member.score for member in members] == pytest.approx(scores) and len(scores) == 4
        assert_close(
            (members[-1].network.layers, members[-1].history),
            fit_member(members[-1], part.training, part.validation),
        )
    assert_close(list_arrays(jaxnn.load_sweep(out)), list_arrays(found.result), 0)
    assert pd.read_csv(out / "members.csv").fold.tolist() == [1] * 4 + [2] * 4
    with pytest.raises(InputError, match="Each fold encodes"):
        found.result.committee()


def test_search_with_folds_refits_best_setting_on_all_rows(table, cross_validated):
    out, found, updates = cross_validated
    expected = jaxnn.search(table, **OPTIONS | {"learning_rate": 2.0}, validation=0, committee=2)
    assert len(found.model.networks) == 2
    assert_close(jaxnn.load(out / "best.safetensors").network, expected.model.network)
    done = [update.done for update in updates]
    assert done == sorted(set(done)) and done[-1] == 1


def test_search_with_finished_folds_trains_nothing(table, cross_validated, tmp_path):
    out, updates = shutil.copytree(cross_validated[0], tmp_path / "run"), []
    again = jaxnn.search(table, **OPTIONS, folds=2, committee=2, out=out, progress=updates.append)
    assert updates and all(update.restored for update in updates)
    assert_close(again.model.network, cross_validated[1].model.network, 0)


@pytest.mark.parametrize("changes", [{"folds": 3}, {"folds": None}, {"epochs": 9}, {"split_seed": 1}])
def test_search_rejects_directory_of_other_folds(table, cross_validated, changes):
    before = read_files(cross_validated[0])
    with pytest.raises(InputError, match="holds a run"):
        jaxnn.search(table, **OPTIONS | {"folds": 2} | changes, out=cross_validated[0])
    assert read_files(cross_validated[0]) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recipe": "perceptron"}, "no settings to sweep"),
        ({"committee": 0}, "at least one member"),
        ({"folds": 0}, "folds"),
        ({"folds": 1}, "folds"),
        ({"folds": 1000}, "folds"),
        ({"folds": 2, "hidden": (10**6, 10**6)}, "GB"),
        ({"members": [{"activation": lambda z: z}]}, "holds no code"),
    ],
)
def test_search_with_invalid_request_leaves_no_files(table, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        jaxnn.search(table, **OPTIONS | changes, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_search_with_damaged_chunk_overwrites_nothing(table, searched, tmp_path):
    out = shutil.copytree(searched[0], tmp_path / "run")
    file = out / "chunks" / "00000.safetensors"
    file.write_bytes(file.read_bytes()[:-300] + bytes(300))
    files = read_files(out)
    with pytest.raises(InputError, match="00000.safetensors is damaged"):
        jaxnn.search(table, **OPTIONS, out=out)
    assert read_files(out) == files


def test_search_without_committee_keeps_saved_committee(table, searched, tmp_path):
    out = shutil.copytree(searched[0], tmp_path / "run")
    first = jaxnn.search(table, **OPTIONS, committee=2, out=out)
    second = jaxnn.search(table, **OPTIONS, out=out)
    assert first.notes == () and "committee-2.safetensors" in second.notes[0]
    assert_close(jaxnn.load(out / "committee-2.safetensors").network, first.model.network, 0)
    assert_close(jaxnn.load(out / "best.safetensors").network, second.model.network, 0)


def test_search_with_modern_recipe_gives_each_member_its_own_settings(table):
    options = {"hidden": 4, "steps": 6, "label_noise": 0.1}
    found = jaxnn.search(table, optimizer=["adam", "sgd"], halving=2, **options)
    recipe = jaxnn.recipe_settings("modern", jaxnn.prepare(table), {"optimizer": "sgd"})
    adam, sgd = found.result.members
    assert sgd.settings["learning_rate"] == recipe["learning_rate"] != adam.settings["learning_rate"]
    assert {adam.status, sgd.status} == {"ok", "pruned"} and found.model.settings["steps"] == 6


@pytest.mark.parametrize("later", [{"epochs": 10}, {"halving": 2}], ids=["shorter", "pruned"])
def test_search_with_fewer_epochs_keeps_model_and_reports_of_longer_run(table, searched, tmp_path, later):
    out, options = shutil.copytree(searched[0], tmp_path / "run"), OPTIONS | {"epochs": 20}
    jaxnn.search(table, **options, out=out)
    names = "best.safetensors", "ranking.csv", "histories.csv"
    expected = [(out / name).read_bytes() for name in names]
    found = jaxnn.search(table, **options | later, out=out)
    assert [(out / name).read_bytes() for name in names] == expected
    assert found.is_saved == ("halving" in later)


def test_search_notes_committee_that_is_smaller_than_requested(table):
    found = jaxnn.search(table, **OPTIONS, committee=5)
    assert len(found.model.networks) == 4 and "only 4" in found.notes[0]


def test_train_rejects_folds(table):
    with pytest.raises(InputError, match="folds is an option of search"):
        jaxnn.train(table, folds=2)
