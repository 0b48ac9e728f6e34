import jax
import numpy as np
import pytest
from sklearn import metrics

import jaxnn
from jaxnn import InputError


@pytest.fixture(scope="module")
def problem():
    x = np.random.default_rng(0).normal(size=(240, 3))
    return jaxnn.prepare((x, (x[:, 0] > 0).astype(int)))


@pytest.mark.optimized
def test_train_classic_reaches_90_percent_on_bundled_digits():
    run = jaxnn.train(recipe="classic", seed=1)
    assert run.model.network.sizes == (784, 30, 10)
    assert run.test.figures["accuracy"] >= 0.9
    assert run.validation == pytest.approx(run.history.validation_accuracy[-1])


def test_train_equals_sweep_member_with_same_seed():
    run = jaxnn.train(recipe="classic", seed=1, epochs=1)
    member = jaxnn.search(recipe="classic", seeds=2, epochs=1).result.members[1]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), run.model.network, member.network)


def test_train_regression_metrics_equal_scikit_learn_and_evaluate():
    x = np.random.default_rng(0).normal(size=(200, 2))
    y = 500 + 80 * x[:, 0]
    run = jaxnn.train((x, y), recipe="classic")
    oracles = (metrics.r2_score, metrics.mean_absolute_error, metrics.root_mean_squared_error)
    expected = [oracle(run.test.data.targets, run.test.prediction.values) for oracle in oracles]
    np.testing.assert_allclose(list(run.test.figures.values()), expected, rtol=1e-9)
    assert run.test.figures["r2"] > 0.95
    assert run.validation == pytest.approx(run.history.score[-1], abs=1e-5)
    assert jaxnn.evaluate(run.model, (x[::-1], y[::-1])).figures == pytest.approx(run.test.figures)


def test_train_perceptron_learns_rows_sorted_by_class():
    x = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([[0, 0], [3, 3]], 150, axis=0)
    run = jaxnn.train((x, np.repeat(["low", "high"], 150)), recipe="perceptron")
    assert run.test.figures["accuracy"] > 0.9


def test_train_with_balanced_accuracy_improves_rare_class():
    random = np.random.default_rng(0)
    y = (np.arange(4000) % 25 == 0).astype(int)
    data = random.normal(size=(4000, 2)) + y[:, None], y
    plain, balanced = (
        jaxnn.train(data, bags=1, epochs=10, metric=metric) for metric in (None, "balanced_accuracy")
    )
    assert balanced.test.figures["balanced_accuracy"] > plain.test.figures["balanced_accuracy"] + 0.1
    assert balanced.history.best_epoch == np.argmax(balanced.history.score) + 1


def test_search_with_smaller_grid_keeps_better_stored_model(problem, tmp_path):
    grid = {"hidden": 4, "epochs": 2, "out": tmp_path}
    jaxnn.search(problem, learning_rate=[1e-6, 0.1], **grid)
    before = [(tmp_path / name).read_bytes() for name in ("best.safetensors", "ranking.csv")]
    assert len(jaxnn.search(problem, learning_rate=1e-6, **grid).result.members) == 1
    assert [(tmp_path / name).read_bytes() for name in ("best.safetensors", "ranking.csv")] == before
    jaxnn.search(problem, learning_rate=0.1, dropout=[0, 0.1], **grid)
    assert len(jaxnn.load_sweep(tmp_path).members) == 4


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"cost": ["quadratic", "cross_entropy"], "metric": "cost"}, "different scales"),
        ({"optimizer": ["sgd", "adagrad"], "momentum": 0.9}, "adagrad does not take"),
    ],
)
def test_search_refuses_invalid_grid_before_training(problem, grid, message):
    with pytest.raises(InputError, match=message):
        jaxnn.search(problem, **grid, progress=pytest.fail)


def test_train_removes_only_its_own_checkpoint(problem, tmp_path):
    (tmp_path / "m.checkpoint").mkdir()
    (tmp_path / "m.checkpoint" / ".notes").write_text("mine")
    jaxnn.train(problem, bags=1, hidden=4, epochs=2, out=tmp_path / "m")
    assert [path.name for path in (tmp_path / "m.checkpoint").iterdir()] == [".notes"]


def test_train_raises_on_divergence_and_leaves_no_file(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.raises(jaxnn.TrainingError, match="diverged at epoch 1"):
        jaxnn.train((x, 500 + 80 * x[:, 0]), recipe="classic", learning_rate=1e6, out=tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "best"}, "no recipe 'best'"),
        ({"validation": 1.5}, "fraction"),
        ({"learning_rate": [1, 2]}, "one value of learning_rate"),
        ({"recipe": "perceptron", "hidden": (3,)}, "no hidden"),
        ({"metric": "r2"}, "does not suit"),
        ({"test_fraction": 0.1}, "test rows already"),
        ({"out": "no/such/directory/model"}, "Cannot write"),
    ],
)
def test_train_refuses_invalid_options_before_training(options, message):
    with pytest.raises(InputError, match=message):
        jaxnn.train(**options, progress=pytest.fail)


@pytest.mark.slow
def test_classic_reaches_95_5_percent_on_mnist_at_median_seed(mnist_directory):
    problem = jaxnn.prepare(mnist_directory)
    assert problem.counts == {"training": 50_000, "validation": 10_000, "test": 10_000}
    test = problem.encoding.encode(problem.test.inputs)[0], problem.test.targets
    members = jaxnn.search(problem, recipe="classic", seeds=5).result.members
    assert np.median([jaxnn.accuracy(member.network, *test) for member in members]) >= 0.955


@pytest.mark.slow
def test_modern_reaches_98_3_percent_on_mnist(mnist_directory):
    assert jaxnn.train(mnist_directory).test.figures["accuracy"] >= 0.983
