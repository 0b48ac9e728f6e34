import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxnn
from jaxnn import InputError
from tests.support.models import build_embedded_network

KEY = jax.random.key(0)
FIXTURE = Path(__file__).parents[1] / "fixtures" / "model-v1.safetensors"
# The code of each format version wrote these files and their predictions.
STORED_PREDICTIONS = {
    f"{directory}/{name}": expected
    for directory in ("models-v1", "models-v2")
    for name, expected in json.loads((FIXTURE.parent / directory / "predictions.json").read_text()).items()
}


def are_trees_equal(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


@pytest.fixture
def saved_path(tmp_path):
    jaxnn.save(jaxnn.init(KEY, (3, 4, 2)), tmp_path / "net.safetensors")
    return tmp_path / "net.safetensors"


def rewrite_file(path, tensors=None, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["jaxnn"]) | changes
    arrays = safetensors.numpy.load_file(path) | (tensors or {})
    safetensors.numpy.save_file(arrays, path, {"jaxnn": json.dumps(description)})
    return path


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.integers(1, 5), min_size=2, max_size=4), st.sampled_from(["relu", "tanh", "sign"]))
def test_load_inverts_save(tmp_path_factory, sizes, activation):
    random = np.random.default_rng(0)
    # Transposed, so that the weights are not in C order.
    layers = tuple(
        jaxnn.Layer(random.random((n, m), np.float32).T, random.random(m, np.float32))
        for n, m in zip(sizes, sizes[1:], strict=False)
    )
    net, path = jaxnn.Network(layers, (activation,) * len(layers)), tmp_path_factory.mktemp("m") / "m"
    jaxnn.save(net, path)
    assert are_trees_equal(jaxnn.load(path).network, net)


def test_load_restores_committee_of_mixed_sizes(tmp_path):
    nets = jaxnn.init(KEY, (3, 4, 2)), jaxnn.init(KEY, (3, 2))
    jaxnn.save(jaxnn.Committee(nets), tmp_path / "m")
    x = np.eye(3, dtype=np.float32)
    expected = (jaxnn.apply(nets[0], x) + jaxnn.apply(nets[1], x)) / 2
    np.testing.assert_allclose(jaxnn.load(tmp_path / "m").predict(x), expected, rtol=1e-5)


def test_load_restores_embeddings_and_repeated_network_is_stored_once(tmp_path):
    first, second, third = (build_embedded_network((3, 4, 2), columns) for columns in ((0, 2), (1,), ()))
    committee = jax.device_put(jaxnn.Committee((first, second, first, third)))
    jaxnn.save(committee, tmp_path / "m")
    model, x = jaxnn.load(tmp_path / "m"), np.random.default_rng(0).normal(size=(300, 3))
    assert are_trees_equal(model.network, committee)
    assert {name[0] for name in safetensors.numpy.load_file(tmp_path / "m")} == {"0", "1", "2"}
    np.testing.assert_allclose(model.predict(x), jax.jit(jaxnn.apply)(committee, x), atol=1e-5)
    np.testing.assert_array_equal(model.predict(x)[-7:], [model.predict(row)[0] for row in x[-7:]])


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("columns", np.int32([0, 3]), "not one of its inputs"),
        ("columns", np.int32([0]), "shapes of its embedding"),
        ("scale", np.ones(8, np.float32), "shapes of its embedding"),
        ("edges", np.zeros((2, 5), np.float32), "shapes of its embedding"),
        ("edges", -np.arange(12, dtype=np.float32).reshape(2, 6), "edges.*decrease"),
        ("weights", np.full((2, 13, 2), np.nan, np.float32), "not finite"),
        ("weights", np.zeros((2, 13, 2), np.float32), "checksum"),
    ],
)
def test_load_refuses_damaged_embedding(tmp_path, name, array, message):
    jaxnn.save(build_embedded_network((3, 2), (0, 2)), tmp_path / "m")
    with pytest.raises(InputError, match=message):
        jaxnn.load(rewrite_file(tmp_path / "m", {f"0.embedding.{name}": array}))


def test_save_accepts_perceptron(tmp_path):
    jaxnn.save(jaxnn.perceptron.from_threshold([1, 1], 1.5), tmp_path / "m")
    assert jaxnn.load(tmp_path / "m").predict([[1, 1], [1, 0]]).tolist() == [[1], [-1]]


@pytest.mark.parametrize("dtype", [np.float64, np.float16, jnp.bfloat16, np.int32])
def test_load_keeps_stored_dtype(tmp_path, dtype):
    layer = jaxnn.Layer(np.array([[1 + 1e-12]]).astype(dtype), np.zeros(1, dtype))
    jaxnn.save(jaxnn.Network((layer,), ("linear",)), tmp_path / "m")
    model = jaxnn.load(tmp_path / "m")
    assert model.network.dtype == dtype
    assert model.predict([[1.0]]).item() == (1 + 1e-12 if dtype is np.float64 else 1)


def test_load_reads_version_1_classifier():
    model = jaxnn.load(FIXTURE)
    assert (model.labels, model.target_name, model.settings["recipe"]) == (("no", "yes"), "repaid", "modern")
    rows = [{"income": 90, "debt": 5, "city": "Oslo"}, {"city": "rome", "debt": 45, "income": 25}]
    assert model.predict(rows).tolist() == ["yes", "no"]
    assert model.predict(pandas.DataFrame(rows)).tolist() == ["yes", "no"]
    np.testing.assert_allclose(model.probabilities(rows)[:, 1], [0.66951, 0.36725], atol=1e-4)


@pytest.mark.parametrize("name", STORED_PREDICTIONS)
def test_load_gives_files_of_earlier_versions_their_stored_predictions(name, tmp_path):
    model, expected = jaxnn.load(FIXTURE.parent / f"{name}.safetensors"), STORED_PREDICTIONS[name]
    jaxnn.save(model, tmp_path / "migrated")
    for loaded in (model, jaxnn.load(tmp_path / "migrated")):
        prediction = loaded.answer(expected["inputs"])
        if model.labels:
            assert prediction.values.tolist() == expected["values"]
            np.testing.assert_allclose(prediction.probabilities, expected["probabilities"], atol=1e-6)
        else:
            np.testing.assert_allclose(prediction.values, expected["values"], rtol=1e-6)


def test_load_refuses_version_1_file_with_altered_dtype(tmp_path):
    (tmp_path / "m").write_bytes(FIXTURE.read_bytes().replace(b"F32", b"I32"))
    with pytest.raises(InputError, match="damaged.*int32"):
        jaxnn.load(tmp_path / "m")


def test_load_refuses_or_ignores_every_flipped_bit(tmp_path):
    original, path = jaxnn.load(FIXTURE), tmp_path / "m"
    jaxnn.save(original, path)
    content, refusal_count = path.read_bytes(), 0
    indices = range(0, len(content), 5)
    for index in indices:
        path.write_bytes(content[:index] + bytes([content[index] ^ 1 << index % 8]) + content[index + 1 :])
        try:
            model = jaxnn.load(path)
        except InputError:
            refusal_count += 1
        else:  # as when the last digit of a decimal changes, and the float does not
            assert are_trees_equal(model.network, original.network)
            assert (model.encoding.to_json(), model.settings) == (
                original.encoding.to_json(),
                original.settings,
            )
    assert refusal_count > 0.98 * len(indices)


def test_load_refuses_every_truncation(saved_path):
    content = saved_path.read_bytes()
    for length in range(0, len(content), 7):
        saved_path.write_bytes(content[:length])
        with pytest.raises(InputError, match="truncated"):
            jaxnn.load(saved_path)


def test_load_refuses_foreign_files(tmp_path):
    safetensors.numpy.save_file({"w": np.zeros(2)}, tmp_path / "other")
    (tmp_path / "text").write_text("a,b\n1,2\n")
    for name, message in {"other": "not a jaxnn model", "text": "not a model", "none": "no model"}.items():
        with pytest.raises(InputError, match=message):
            jaxnn.load(tmp_path / name)


def test_load_names_the_cause_when_file_is_unreadable(saved_path, monkeypatch):
    def deny(path, mode):
        raise PermissionError(13, "Permission denied", str(path))

    with pytest.raises(InputError, match="Cannot read.*directory"):
        jaxnn.load(saved_path.parent)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="Cannot read.*Permission denied"):
        patch.setattr(Path, "open", deny)
        jaxnn.load(saved_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"checksum": None}, "checksum"),
        ({"version": 1}, "checksum"),
        ({"target_name": "other"}, "checksum"),
        ({"tensors": {"0.0.weights": np.zeros((4, 3), np.float32)}}, "checksum"),
        ({"tensors": {"0.0.bias": np.zeros(4, np.int32)}}, "checksum"),
        ({"version": 4}, "version 4.*Upgrade"),
        ({"threshold": 0.3}, "threshold.*two classes"),
        ({"tensors": {"residuals.ranks": np.ones(1, int)}}, "damaged"),
        ({"activations": [["sigmoid", "exec"]]}, "activation is unknown"),
        ({"activations": [["sigmoid"] * 3]}, "damaged"),
        ({"targets": {"kind": "classes", "labels": [1, 2, 3]}}, "targets do not match"),
        ({"tensors": {"0.1.bias": np.zeros(5, np.float32)}}, "inconsistent"),
        ({"tensors": {"0.1.bias": np.full(2, np.nan, np.float32)}}, "not finite"),
    ],
)
def test_load_refuses_newer_and_damaged_files(saved_path, changes, message):
    with pytest.raises(InputError, match=message):
        jaxnn.load(rewrite_file(saved_path, **changes))


def test_save_keeps_existing_file_without_overwrite_or_after_failed_write(saved_path, monkeypatch):
    before, other = saved_path.read_bytes(), jaxnn.init(KEY, (3, 2))
    with pytest.raises(InputError, match="already exists"):
        jaxnn.save(other, saved_path)

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("os.fsync", raise_disk_full)
        jaxnn.save(other, saved_path, overwrite=True)
    assert (saved_path.read_bytes(), list(saved_path.parent.iterdir())) == (before, [saved_path])
    jaxnn.save(other, saved_path, overwrite=True)
    assert jaxnn.load(saved_path).network.sizes == (3, 2)


def test_train_refuses_unserializable_activation_before_training(tmp_path):
    data = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
    with pytest.raises(InputError, match="holds no code"):
        jaxnn.train(data, activation=lambda z: z, out=tmp_path / "m", progress=pytest.fail)
    assert not list(tmp_path.iterdir())
