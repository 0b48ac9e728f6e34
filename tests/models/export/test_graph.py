from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import jaxnn
from jaxnn import InputError
from jaxnn.core.activations import ACTIVATIONS
from jaxnn.data.encoding.encoders import PixelEncoder, fit_encoding
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler
from jaxnn.data.tabular.dataframes import as_table
from tests.support.commands import parse_json_output, run_command
from tests.support.models import build_embedded_network, build_identity_model, build_random_network
from tests.support.onnx_models import run_onnx, to_onnx_columns

INDEX = np.arange(60)
TABLE_ENCODER = fit_encoding(
    as_table(
        {
            "size": [None if index % 9 == 0 else index * 1.37 % 9 for index in INDEX],
            "home city": np.array(["Oslo", "Rome", ""])[INDEX % 3],
            "constant": np.ones(60),
            "_0": 1e9 + INDEX * 7 % 23 / 10,
            "is_new": INDEX % 5 == 0,
            "flag": INDEX % 2,
        }
    )
)
ROWS = {
    "size": [1.5, np.nan, -1e4, 1e250, np.inf, 8.0],
    "home city": ["Oslo", "ROME ", "", "Lima", "nan", "rome"],
    "_0": [1e9 + 0.1, 1e9 + 2, np.nan, 1e9 + 50, 0.0, 1e9],
    "is_new": ["True", "false", "1", "no", "", "maybe"],
    "flag": [0.0, 1.0, 1.0, np.nan, 0.0, 9.0],
}
X = np.random.default_rng(0).normal(size=(40, 3))


def assert_onnx_equals_model(model, inputs, onnx_inputs=None):
    expected = model.answer(inputs)
    outputs = run_onnx(model, onnx_inputs or {"inputs": inputs})
    if model.labels:
        assert outputs.pop("predictions").tolist() == expected.values.tolist()
    else:
        np.testing.assert_allclose(
            outputs.pop("predictions"), expected.values.astype(float), 1e-5, 1e-5, strict=True
        )
    if expected.probabilities is not None:
        np.testing.assert_allclose(
            outputs.pop("probabilities"), expected.probabilities, atol=1e-5, strict=True
        )
    assert not outputs


@pytest.mark.parametrize(
    ("targets", "output_size", "output"),
    [
        (LabelEncoder(("a", "b", "ü")), 3, "softmax"),
        (LabelEncoder((-1, 4, 10**12)), 3, "sigmoid"),
        (LabelEncoder((0.5, 1.5, 2.5)), 3, "linear"),
        (LabelEncoder((False, True)), 1, "sigmoid"),
        (LabelEncoder(("no", "yes")), 1, "sign"),
        (TargetScaler((100.0,), (20.0,)), 1, "linear"),
        (TargetScaler((100.0, -5.0, 0.0), (20.0, 1.0, 1e-3)), 3, "linear"),
    ],
)
def test_onnx_equals_table_committee_on_missing_unseen_and_outlying_values(targets, output_size, output):
    sizes = TABLE_ENCODER.width, 8, output_size
    committee = jaxnn.Committee(tuple(build_random_network(sizes, "silu", output, seed) for seed in range(3)))
    assert_onnx_equals_model(jaxnn.Model(committee, TABLE_ENCODER, targets), ROWS, to_onnx_columns(ROWS))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_onnx_equals_bare_network_for_each_activation(activation, dtype):
    net = build_random_network((3, 4, 2), activation, activation, dtype=dtype)
    assert_onnx_equals_model(jaxnn.Model(net), 3 * X)


def test_onnx_equals_committee_of_embedded_plain_and_repeated_networks():
    sizes = TABLE_ENCODER.width, 8, 2
    embedded = [build_embedded_network(sizes, columns, "softmax") for columns in ((0, 5), (5,), ())]
    committee = jaxnn.Committee((*embedded, build_random_network(sizes, output="softmax"), embedded[0]))
    model = jaxnn.Model(committee, TABLE_ENCODER, LabelEncoder(("no", "yes")))
    assert_onnx_equals_model(model, ROWS, to_onnx_columns(ROWS))
    assert_onnx_equals_model(jaxnn.Model(build_embedded_network((3, 2), (2, 0))), X)


def test_onnx_applies_threshold():
    model = jaxnn.Model(build_random_network((3, 2), output="softmax"), targets=LabelEncoder(("no", "yes")))
    thresholded = replace(model, threshold=0.2)
    assert (model.predict(X) != thresholded.predict(X)).any()
    assert_onnx_equals_model(thresholded, X)


def test_onnx_ranks_tiny_sigmoid_outputs():
    model = build_identity_model(LabelEncoder((0, 1, 2)), "sigmoid", 3)
    assert_onnx_equals_model(model, X - 30)


def test_onnx_equals_array_model_with_missing_values_and_outliers():
    encoder = fit_encoding(np.where(np.eye(40, 3) * [0, 1, 0], np.nan, X))
    model = jaxnn.Model(build_random_network((4, 5, 1)), encoder, TargetScaler((1.0,), (2.0,)))
    assert_onnx_equals_model(model, np.vstack([X, [[np.nan, np.nan, 1e3], [-50, 0, np.nan]]]))


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3)])
def test_onnx_equals_picture_model(shape):
    encoder = PixelEncoder(shape, is_normalized=False)
    model = jaxnn.Model(
        build_random_network((encoder.width, 3), output="softmax"), encoder, LabelEncoder((0, 1, 2))
    )
    assert_onnx_equals_model(model, np.random.default_rng(0).integers(0, 256, (9, *shape), np.uint8))


def test_onnx_reads_dates_as_days_since_1970_and_times_as_fractions_of_day():
    dates = np.datetime64("1968-01-01T00:00") + INDEX * np.timedelta64(44_441, "m")
    table = {"date": dates.astype(str).tolist(), "time": [f"{index % 24}:30" for index in INDEX]}
    encoder = fit_encoding(as_table(table))
    assert [len(feature.cycles) for feature in encoder.features] == [3, 1]
    numbers = {"date": [*dates.astype(float) / 1440, np.nan], "time": [*(INDEX % 24 + 0.5) / 24, np.nan]}
    rows = {name: [*texts, ""] for name, texts in table.items()}
    model = jaxnn.Model(build_random_network((encoder.width, 2)), encoder)
    assert_onnx_equals_model(model, rows, to_onnx_columns(numbers))


def test_onnx_returns_labels_of_mixed_types_as_text():
    model = build_identity_model(LabelEncoder((1, "many")), "sigmoid")
    assert run_onnx(model, {"inputs": np.array([[-1.0], [1.0]])})["predictions"].tolist() == ["1", "many"]


def test_export_onnx_accepts_perceptron(tmp_path):
    jaxnn.export_onnx(jaxnn.perceptron.from_threshold([1, 1], 1), tmp_path / "and.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "and.onnx")
    assert session.run(None, {"inputs": np.array([[1.0, 1], [1, 0], [0, 0]])})[0].tolist() == [
        [1],
        [-1],
        [-1],
    ]


@pytest.fixture
def model_path(tmp_path):
    net = build_random_network((TABLE_ENCODER.width, 2), output="softmax")
    jaxnn.save(jaxnn.Model(net, TABLE_ENCODER, LabelEncoder(("no", "yes"))), tmp_path / "model")
    return tmp_path / "model"


def test_export_command_writes_one_input_for_each_used_column(capsys, model_path):
    out = model_path.with_suffix(".onnx")
    report = parse_json_output(run_command(capsys, "export", model_path, out, "--json"))
    session = onnxruntime.InferenceSession(out)
    assert [(value.name, value.type, value.shape) for value in session.get_inputs()] == [
        (name, "tensor(string)" if name in ("home city", "is_new") else "tensor(double)", ["rows", 1])
        for name in ROWS
    ]
    assert report["inputs"]["size"] == "float64 (rows, 1): a number; NaN if missing"
    assert session.get_modelmeta().custom_metadata_map["labels"] == '["no", "yes"]'


def test_export_command_replaces_only_onnx_file_and_only_with_overwrite(capsys, model_path):
    out, link, content = (
        model_path.with_suffix(".onnx"),
        model_path.with_name("link"),
        model_path.read_bytes(),
    )
    out.write_text("old")
    link.symlink_to(model_path)
    code, _, err = run_command(capsys, "export", model_path, out)
    assert (code, out.read_text()) == (2, "old") and "--overwrite" in err
    for destination in (model_path, link, out.with_suffix(".safetensors")):
        code, _, err = run_command(capsys, "export", model_path, destination, "--overwrite")
        assert (code, model_path.read_bytes()) == (2, content) and "names a model file" in err
    code, text, _ = run_command(capsys, "export", model_path, out, "--overwrite")
    assert code == 0 and "home city" in text and out.read_bytes() != b"old"


def test_export_onnx_refuses_by_name_what_it_cannot_express(tmp_path, monkeypatch):
    encoder, net = fit_encoding(as_table({"predictions": X[:, 0]})), build_random_network((1, 1))
    with pytest.raises(InputError, match="Column 'predictions' cannot be an ONNX input"):
        jaxnn.export_onnx(jaxnn.Model(net, encoder), tmp_path / "out.onnx")
    with pytest.raises(InputError, match="activation sin is a function"):
        jaxnn.export_onnx(replace(net, activations=(np.sin,)), tmp_path / "out.onnx")
    monkeypatch.setattr("jaxnn.models.export.api.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[onnx\]"'):
        jaxnn.export_onnx(net, tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())
