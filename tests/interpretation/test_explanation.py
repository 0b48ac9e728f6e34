"""Explanations against NumPy and closed forms, for every kind of model that can be saved."""

import json
from itertools import pairwise

import numpy as np
import pytest
import typer
from PIL import Image, ImageDraw
from typer.testing import CliRunner

import jaxnn
from jaxnn.cli.explain import explain as command
from jaxnn.data.encoding.encoders import PixelEncoder, fit_encoding
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler
from jaxnn.data.tabular.dataframes import as_table
from jaxnn.interpretation.explanation import explain
from tests.support.figures import render_texts

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

DIGIT_ENCODER, RGB_ENCODER = PixelEncoder((28, 28), True), PixelEncoder((6, 8, 3), False)
TEN_LABELS, TWO_LABELS = LabelEncoder(tuple(range(10))), LabelEncoder(("$a$", "_b"))
SEVEN = Image.new("RGB", (120, 90), "white")
ImageDraw.Draw(SEVEN).line([(30, 20), (70, 20), (45, 75)], fill="navy", width=6)


def make_network(sizes, *activations, seed=0):
    sample_normal = np.random.default_rng(seed).standard_normal
    layers = (
        jaxnn.Layer(sample_normal((m, n), np.float32) * 2 / n**0.5, sample_normal(m, np.float32))
        for n, m in pairwise(sizes)
    )
    return jaxnn.Network(tuple(layers), activations)


def make_single_layer(weights, activation="linear"):
    weights = np.atleast_2d(np.float32(weights))
    return jaxnn.Network((jaxnn.Layer(weights, np.zeros(len(weights), np.float32)),), (activation,))


def compute_expected_logits(net, x):
    functions = {"sigmoid": lambda z: 1 / (1 + np.exp(-z)), "relu": lambda z: np.maximum(z, 0)}
    for (weights, bias), name in zip(net.layers[:-1], net.activations, strict=False):
        x = functions[name](weights @ x + bias)
    return net.layers[-1].weights @ x + net.layers[-1].bias


CLASSIC = make_network((784, 30, 10), "sigmoid", "sigmoid")
DEEP = make_network((784, 200, 120, 10), "relu", "relu", "softmax")
MODELS = {
    "classic": jaxnn.Model(CLASSIC, DIGIT_ENCODER, TEN_LABELS),
    "committee": jaxnn.Model(
        jaxnn.Committee((DEEP, make_network((784, 10), "softmax"))), DIGIT_ENCODER, TEN_LABELS
    ),
    "perceptrons": jaxnn.Model(make_network((784, 10), "linear"), DIGIT_ENCODER, TEN_LABELS),
    "rgb": jaxnn.Model(
        make_network((144, 3, 40), "relu", "softmax"),
        RGB_ENCODER,
        LabelEncoder(tuple(f"${n}$" for n in range(40))),
    ),
    "regression": jaxnn.Model(
        make_network((784, 1, 1), "relu", "linear"), DIGIT_ENCODER, TargetScaler((500.0,), (20.0,))
    ),
    "bare": jaxnn.Model(CLASSIC),
}


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    """Save a model and run the command on it, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(command)

    def invoke(model, *arguments):
        jaxnn.save(model, "model.safetensors", overwrite=True)
        return CliRunner().invoke(app, ["model.safetensors", *arguments], catch_exceptions=False)

    return invoke


@pytest.mark.parametrize("name", MODELS)
def test_explain_contributions_sum_to_pre_activation(name):
    model = MODELS[name]
    explanation = explain(model, SEVEN)
    decision, x = explanation.decision, explanation.picture.ravel()
    pixel_sum = 0 if decision.pixel_pushes is None else decision.pixel_pushes.sum()
    expected = np.mean([compute_expected_logits(net, x)[decision.winner] for net in model.networks])
    assert decision.pushes.sum() + pixel_sum + decision.bias == pytest.approx(expected, abs=1e-4)
    assert decision.answer == (
        model.predict(SEVEN)[0] if model.targets else compute_expected_logits(CLASSIC, x).argmax()
    )
    figures = explanation.figures()
    assert list(figures) == ["weights", "decision"]
    assert "1. The network's input" in [text for figure in figures.values() for text in render_texts(figure)]


def test_explain_patterns_equal_input_jacobian():
    explanation = explain(MODELS["classic"], SEVEN)
    np.testing.assert_array_equal(explanation.weights[4], CLASSIC.layers[0].weights[4].reshape(28, 28))
    np.testing.assert_allclose(explanation.decision.patterns, explanation.weights, atol=1e-6)
    deep, (first, second, _) = explain(MODELS["committee"], SEVEN), DEEP.layers
    active_mask = first.weights @ deep.picture.ravel() + first.bias > 0
    np.testing.assert_allclose(
        deep.decision.patterns.reshape(120, -1),
        second.weights[:, active_mask] @ first.weights[active_mask],
        atol=1e-5,
    )


@pytest.mark.parametrize(("weight", "answer"), [(1, "_b"), (-1, "$a$")])
def test_explain_single_output_attributes_predicted_class(weight, answer):
    decision = explain(
        jaxnn.Model(make_single_layer([weight] * 784, "sign"), DIGIT_ENCODER, TWO_LABELS), SEVEN
    ).decision
    assert (decision.answer, decision.labels, decision.outputs.tolist()) == (answer, (answer,), [1])
    assert decision.pixel_pushes.sum() > 0


def test_explain_attributes_class_that_threshold_predicts():
    net = make_single_layer([[0] * 784, [0.01] * 784], "softmax")
    for threshold, answer in ((None, "_b"), (0.99, "$a$")):
        decision = explain(jaxnn.Model(net, DIGIT_ENCODER, TWO_LABELS, threshold=threshold), SEVEN).decision
        assert decision.labels[decision.winner] == decision.answer == answer


def test_explain_command_prints_prediction_or_reports_blank(run_command, tmp_path):
    SEVEN.save("seven.png")
    Image.new("L", (50, 50), 240).save("blank.jpg")
    assert (
        f"Prediction: {MODELS['classic'].predict('seven.png')[0]}"
        in run_command(MODELS["classic"], "seven.png").stdout
    )
    figure = tmp_path / "jaxnn-explain" / "decision.png"
    previous_content = figure.read_bytes()
    stdout = run_command(MODELS["classic"], "blank.jpg").stdout
    assert "is blank" in stdout
    assert "Prediction" not in stdout
    assert figure.read_bytes() != previous_content
    assert explain(MODELS["classic"], np.zeros((28, 28), np.uint8)).blank


def test_explain_command_never_overwrites_input_picture(run_command):
    SEVEN.save("decision.png")
    with pytest.raises(jaxnn.InputError, match="decision.png is not a figure"):
        run_command(MODELS["classic"], "decision.png", "--out", ".")
    assert Image.open("decision.png").tobytes() == SEVEN.tobytes()


def test_explain_rejects_several_pictures():
    with pytest.raises(jaxnn.InputError, match="one picture"):
        explain(MODELS["classic"], [SEVEN, SEVEN])


RNG = np.random.default_rng(0)
LOANS = {
    "$ in, $ out": RNG.normal(50, 9, 600),
    "_noise": RNG.normal(size=600),
    "city": ["Oslo", "Rome"] * 300,
}
TABLE_ENCODER = fit_encoding(as_table(LOANS))


@pytest.mark.parametrize("rows", [None, LOANS])
def test_explain_importance_of_linear_model_matches_closed_form(rows):
    explanation = explain(
        jaxnn.Model(make_single_layer([2, 0, 0, 1]), TABLE_ENCODER, TargetScaler((0.0,), (10.0,)), "price"),
        rows,
    )
    # Two independent standard normal values differ by 2/√π on average, and two cities half the time.
    assert explanation.importance.columns == pytest.approx(
        {"$ in, $ out": 40 / np.pi**0.5, "city": 5, "_noise": 0}, rel=0.08
    )
    assert list(explanation.importance.columns) == ["$ in, $ out", "city", "_noise"]
    assert ("synthetic" in explanation.importance.measure) == bool(explanation.notes) == (rows is None)
    assert {"$ in, $ out", "_noise", explanation.importance.measure} <= set(
        render_texts(explanation.figures()["columns"])
    )


def test_explain_importance_accounts_for_hidden_layers_and_committees():
    # The first column has the largest weight, but feeds a neuron that the output ignores.
    hidden = jaxnn.Layer(np.float32([[9, 0, 0, 0], [0, 0, -1, 1]]), np.zeros(2, np.float32))
    net = jaxnn.Network((hidden, *make_single_layer([[0, 50], [0, -50]]).layers), ("tanh", "softmax"))
    columns = explain(
        jaxnn.Model(jaxnn.Committee((net, net)), TABLE_ENCODER, TWO_LABELS), LOANS
    ).importance.columns
    assert columns == pytest.approx({"city": 0.5, "$ in, $ out": 0, "_noise": 0}, abs=0.04)


def test_explain_command_measures_importance_on_single_row(run_command, tmp_path):
    (tmp_path / "one.csv").write_text('city,_noise,"$ in, $ out",extra\nRome,0.5,48,x\n')
    model = jaxnn.Model(make_single_layer([0, 0, -1, 1], "sign"), TABLE_ENCODER, TWO_LABELS)
    explanation = json.loads(run_command(model, "one.csv", "--json").stdout)
    assert explanation["columns"] == pytest.approx({"city": 0.5, "$ in, $ out": 0, "_noise": 0}, abs=0.04)
    assert (tmp_path / explanation["figures"][0]).is_file()
    assert "Fraction of predictions that change" in run_command(model).stdout
    SEVEN.save("seven.png")
    with pytest.raises(jaxnn.InputError, match="trained on rows"):
        run_command(model, "seven.png")


def test_explain_bare_network_uses_arrays_unchanged():
    rows = np.random.default_rng(0).random((2, 784), np.float32)
    assert np.array_equal(explain(CLASSIC, rows[0]).picture.ravel(), rows[0])
    assert len(explain(make_single_layer([1] * 784), rows).importance.columns) == 784


@pytest.mark.parametrize("model", [MODELS["classic"], jaxnn.Model(make_single_layer([1, 1]))])
def test_explain_command_forwards_read_options(run_command, model):
    np.savez("rows.npz", x=np.zeros((1, model.input_size)))
    with pytest.raises(jaxnn.InputError, match="delimiter"):
        run_command(model, "rows.npz", "--delimiter", ";")
