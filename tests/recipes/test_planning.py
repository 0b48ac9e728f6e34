import numpy as np
import pytest

import jaxnn
from jaxnn.recipes.planning import MAX_BAGS, plan_training
from tests.support.committees import ROW_COUNT, TRAINING_ROW_COUNT, generate_classification_table

TABLE = generate_classification_table()
PICTURES = np.random.default_rng(0).integers(0, 256, (60, 6, 6), np.uint8), np.arange(60) % 2


def create_plan(data=TABLE, data_options=None, **options):
    return plan_training(jaxnn.prepare(data, **data_options or {}), "modern", options)


def test_plan_training_moves_default_validation_rows_into_the_folds():
    plan = create_plan(bags=3)
    assert plan.problem.counts == {"training": TRAINING_ROW_COUNT, "validation": 0, "test": 96}
    assert np.bincount(plan.row_folds).tolist() == [TRAINING_ROW_COUNT // 3] * 3


def test_plan_training_keeps_validation_rows_of_a_cross_validation_fold():
    for fold in jaxnn.prepare(TABLE).folds(2):
        assert plan_training(fold, "modern", {}).problem.counts == fold.counts


@pytest.mark.parametrize(
    ("data", "options"),
    [(TABLE, {"bags": 1}), (TABLE, {"train_size": 50}), (TABLE, {"strategy": "reference"}), (PICTURES, {})],
)
def test_plan_training_gives_one_plain_network_with_validation_rows(data, options):
    plan = create_plan(data, **options)
    assert (plan.recipe.fold_count, plan.row_folds, len(plan.settings)) == (1, None, 1)
    assert "embedding" not in plan.settings[0] and plan.problem.counts["validation"] > 0


def test_plan_training_gives_one_network_for_one_group():
    plan = create_plan(data_options={"group": np.zeros(ROW_COUNT), "test_fraction": 0, "out_of_fold": True})
    assert (plan.recipe.fold_count, plan.problem.counts["training"]) == (1, ROW_COUNT)


def test_plan_training_keeps_overrides_in_every_setting():
    overrides = {"hidden": (5,), "learning_rate": 0.123, "weight_decay": 0.5, "epochs": 3}
    settings = create_plan(**overrides).settings
    assert len(settings) > 1 and all(overrides.items() <= each.items() for each in settings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"bags": value}, "bags must be") for value in (0, -1, 2.5, "3")),
        ({"bags": MAX_BAGS + 1}, "bags must be at most"),
        ({"bags": 2, "recipe": "perceptron"}, "trains no committee"),
        ({"bags": 2, "train_size": 50}, "train_size is a setting of a single network"),
        *(({"time_budget": value}, "finite number") for value in (0, -1, np.inf, np.nan, True, "9")),
        *(
            ({"time_budget": 5} | options, "does not apply")
            for options in ({"bags": 1}, {"recipe": "classic"}, {"optimizer": "sgd"}, {"data": PICTURES})
        ),
        *(({"seed": value}, "seed") for value in (-1, 1.5, "one")),
        ({"recipe": "perceptron", "sample_weight": np.arange(ROW_COUNT)}, "takes no sample weights"),
    ],
)
def test_train_refuses_invalid_committee_options_before_training(options, message):
    with pytest.raises(jaxnn.InputError, match=message):
        jaxnn.train(**{"data": TABLE} | options, progress=pytest.fail)
