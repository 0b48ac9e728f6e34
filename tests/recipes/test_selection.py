import numpy as np
import optax
import pytest

import jaxnn
from jaxnn.recipes.selection import build_recipe


@pytest.fixture(scope="module")
def problem():
    x = np.random.default_rng(0).normal(size=(240, 3))
    return jaxnn.prepare((x, (x[:, 0] > 0).astype(int)))


def test_search_gives_each_member_the_settings_of_a_lone_run(problem):
    shared = {"hidden": 4, "epochs": 2, "metric": "accuracy"}
    for member in jaxnn.search(problem, optimizer=["sgd", "adam"], **shared).result.members:
        alone = jaxnn.train(problem, bags=1, optimizer=member.settings["optimizer"], **shared)
        assert {"recipe": "modern", **member.settings} == alone.model.settings


@pytest.mark.parametrize("overrides", [{"optimizer": "adam"}, {"momentum": 0.9}])
def test_classic_learning_rate_adapts_to_overrides(overrides):
    assert jaxnn.train(recipe="classic", epochs=3, **overrides).validation > 0.8


@pytest.mark.optimized
def test_modern_learning_rate_adapts_to_adagrad():
    assert jaxnn.train(optimizer="adagrad", epochs=5).validation > 0.88


@pytest.mark.parametrize("name", ["sgd", "adam", "adagrad"])
def test_recipe_settings_recognizes_optimizer_by_name_or_factory(problem, name):
    expected, *others = (
        jaxnn.recipe_settings("modern", problem, {"optimizer": optimizer}) | {"optimizer": name}
        for optimizer in (name, name.upper(), getattr(optax, name))
    )
    assert others == [expected, expected]


def test_recipe_settings_keeps_axes_that_do_not_change_the_recipe(problem):
    overrides = {"hidden": [4, 8], "epochs": [2, 3], "activation": ["relu", "tanh"]}
    assert (
        jaxnn.recipe_settings("modern", problem, overrides)
        == jaxnn.recipe_settings("modern", problem) | overrides
    )


def test_recipe_settings_lists_members_when_an_axis_changes_the_recipe(problem):
    settings = jaxnn.recipe_settings("modern", problem, {"optimizer": ["sgd", "adam"]})
    assert [(m["optimizer"], m["learning_rate"]) for m in settings["members"]] == [
        ("sgd", 0.1),
        ("adam", 0.015),
    ]


def test_recipe_leaves_built_optimizer_its_own_numbers(problem):
    config = build_recipe("modern", problem).configure({"optimizer": optax.adam(0.01)})
    assert (config.learning_rate, config.schedule, config.weight_decay, config.options) == (None,) * 4


def test_recipe_follows_train_size_and_yields_epochs_to_steps(problem):
    recipe = build_recipe("modern", problem)
    assert (recipe.configure({}).batch_size, recipe.configure({"train_size": 20}).batch_size) == (54, 20)
    assert "epochs" not in recipe.resolve({"steps": 10})


def test_modern_settings_with_constant_schedule_do_not_depend_on_epochs(problem):
    shorter, longer = (
        jaxnn.recipe_settings(
            "modern", problem, {"schedule": "constant", "metric": "roc_auc", "epochs": epochs}
        )
        for epochs in (2, 4)
    )
    assert shorter | {"epochs": 4} == longer and longer["patience"] >= 4
