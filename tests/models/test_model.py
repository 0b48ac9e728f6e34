from functools import cache

import jax
import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxnn
from jaxnn import InputError
from jaxnn.data.encoding.targets import LabelEncoder
from jaxnn.models.forward import CHUNK_SIZE
from jaxnn.models.prediction import predict_files
from tests.support.models import build_random_network

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def digits():
    """Return a model, 40 test digits, their labels, and the model's predictions."""
    model, test = (
        jaxnn.train(recipe="perceptron", epochs=2).model,
        jaxnn.load_data().test.take(slice(None, None, 25)),
    )
    return model, test.inputs, test.targets, model.predict(test.inputs)


@cache
def train_table_model(labels=("no", "yes")):
    table = {"size": [str(n % 2 * 9 + n % 3) for n in range(40)], "city": ["Oslo"] * 20 + ["Rome"] * 20}
    return jaxnn.train(table | {"y": list(labels) * 20}, recipe="perceptron").model


@cache
def build_mixed_model():
    """Return an untrained model of the default size, for a table with every kind of column."""
    index = np.arange(60)
    table = {
        "size": (index * 1.37 % 9).round(2),
        "date": [f"{day % 28 + 1:02}/{day % 12 + 1:02}/2024" for day in index],
        "city": np.array(["Oslo", "Rome", "NA"])[index % 3],
        "is_new": index % 5 == 0,
        "y": np.array(["no", "yes"])[index % 2],
    }
    problem = jaxnn.prepare(table)
    net = jaxnn.init(KEY, (problem.encoding.width, 128, 128, 2), activation="relu", output="softmax")
    return jaxnn.Model(net, problem.encoding, problem.targets)


RECORDS = st.fixed_dictionaries(
    {
        "size": st.sampled_from(["1.5", "-3", "1e3", "", "250", "0.125"]),
        "date": st.sampled_from(["01/02/2024", "25/12/2023", "2024-03-04", ""]),
        "city": st.sampled_from(["Oslo", "rome ", "NA", "Lima", ""]),
        "is_new": st.sampled_from(["True", "false", "1", "0"]),
    }
)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(RECORDS, min_size=2, max_size=4), st.sampled_from([1, 7, 300]))
def test_answer_for_table_row_is_identical_alone_and_in_any_batch(records, repeat_count):
    model = build_mixed_model()
    expected = np.vstack([model.answer([record]).probabilities for record in records])
    np.testing.assert_array_equal(
        model.answer(records * repeat_count).probabilities, np.tile(expected, (repeat_count, 1))
    )


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.integers(0, 39), min_size=1, max_size=40), st.sampled_from([1, 30]))
def test_outputs_for_picture_are_identical_alone_and_in_any_batch(digits, indices, repeat_count):
    model, pictures, _, _ = digits
    batch = model.outputs(model.encode(pictures[indices * repeat_count])[0])
    np.testing.assert_array_equal(batch[-1:], model.outputs(model.encode(pictures[indices[-1]])[0]))


def test_model_exposes_sizes_and_output_activation_of_committee():
    model = jaxnn.Model(jaxnn.Committee((jaxnn.init(KEY, (3, 4, 2)), jaxnn.init(KEY, (3, 2)))))
    assert (model.input_size, model.output_size, model.output_activation) == (3, 2, "sigmoid")


def test_predict_compiles_once_for_any_row_count(compilations):
    net = jaxnn.init(KEY, (3, 7, 2))
    model, x = (
        jaxnn.Model(net, targets=LabelEncoder(("a", "b"))),
        np.random.default_rng(0).normal(size=(9000, 3)),
    )
    expected = np.array(["a", "b"])[np.asarray(jaxnn.classify(net, x))]
    compilations.clear()
    for count in (1, 2, 17, 500, 1025, 9000):
        assert model.predict(x[:count]).tolist() == expected[:count].tolist()
    assert len(compilations) == 1
    np.testing.assert_allclose(model.probabilities(x).sum(axis=1), 1)


def test_outputs_of_any_committee_of_one_shape_reuse_one_program(compilations):
    networks = [build_random_network((3, 11, 2), seed=seed) for seed in range(9)]
    x = np.random.default_rng(0).normal(size=(2 * CHUNK_SIZE + 5, 3)).astype(np.float32)
    expected = [
        np.maximum(x @ a.weights.T + a.bias, 0) @ b.weights.T + b.bias
        for a, b in (n.layers for n in networks)
    ]
    for count in (1, 4, 9):
        model = jaxnn.Model(jaxnn.Committee(tuple(networks[:count])))
        outputs = model.outputs(x)
        np.testing.assert_allclose(outputs, np.mean(expected[:count], axis=0), atol=1e-5)
        np.testing.assert_array_equal(outputs[-1:], model.outputs(x[-1:]))
    assert len(compilations) == 1


def test_outputs_of_float64_network_are_float64_in_every_thread():
    net, x = (
        build_random_network((3, 2), dtype=np.float64),
        np.random.default_rng(0).random((CHUNK_SIZE + 1, 3)),
    )
    expected = x @ net.layers[0].weights.T + net.layers[0].bias
    np.testing.assert_allclose(jaxnn.Model(net).outputs(x), expected, atol=1e-14)


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: 255 - x,
        lambda x: list(1 - x / 255),
        lambda x: (255 - x).reshape(-1, 784),
        lambda x: np.repeat(x[..., None], 3, axis=3),
        lambda x: x.astype(float),
    ],
)
def test_answer_is_the_same_for_any_array_form_of_digits(digits, transform):
    model, x, _, expected = digits
    assert model.answer(transform(x)).values.tolist() == expected.tolist()


def test_answer_normalizes_off_centre_digits_with_note(digits):
    model, x, _, expected = digits
    answer = model.answer(np.pad(x, ((0, 0), (0, 0), (4, 0)))[:, :, :28])
    assert np.mean(answer.values == expected) > 0.8
    assert "normalized" in answer.notes[0]


def test_encode_leaves_normalized_digits_unchanged(digits):
    model, x = digits[0], jaxnn.load_data().inputs
    rows, blank, notes = model.encode(x)
    assert np.array_equal(rows, model.encoding.encode(x)[0]) and not blank.any() and not notes
    assert np.array_equal(model.encode((x > 0).astype(int))[0], x.reshape(-1, 784) > 0)


@pytest.mark.parametrize("level", [0, 200, 255])
def test_answer_is_none_for_blank_array(digits, level):
    assert digits[0].answer(np.full((28, 28), level, np.uint8)).values.tolist() == [None]


def test_evaluate_and_predict_files_agree_on_pixel_tables(digits, tmp_path):
    model, x, y, expected = digits
    rows = pandas.DataFrame(x.reshape(-1, 784)).add_prefix("pixel")
    rows.to_csv(tmp_path / "pixels.csv", index=False)
    assert predict_files(model, [tmp_path / "pixels.csv"])[0].values.tolist() == expected.tolist()
    for data in ((255 - x, y), rows.assign(digit=y), rows.assign(label=y)[["label", *rows]]):
        assert jaxnn.evaluate(model, data).prediction.values.tolist() == expected.tolist()


@pytest.mark.parametrize("labels", [("01", "10"), ("-1", "+1"), ("1.50", "2.00"), ("5%", "10%")])
def test_predict_returns_numeric_looking_labels_as_written(labels):
    model, rows = train_table_model(labels), {"size": [0, 11], "city": ["Oslo", "Rome"]}
    assert tuple(model.predict(rows)) == labels
    assert jaxnn.evaluate(model, {"size": [11], "city": ["Oslo"], "y": [labels[1]]}).figures["accuracy"] == 1


def test_predict_warns_of_unseen_category():
    with pytest.warns(UserWarning, match="'Paris'.*unseen"):
        train_table_model().predict({"size": 1, "city": "Paris"})


def test_predict_files_keeps_repeated_column_once(tmp_path):
    (tmp_path / "new.csv").write_text("id,size,city\n07,1,Oslo\n")
    assert predict_files(train_table_model(), [tmp_path / "new.csv"], ["id", "id"])[1] == {"id": ["07"]}


def test_evaluate_and_train_errors_name_the_cause():
    with pytest.raises(InputError, match="Pass the data"):
        jaxnn.evaluate(train_table_model())
    with pytest.raises(InputError, match="'y' has only one class, 'yes', and none in 20 rows"):
        train_table_model(("", "yes"))


def test_predict_applies_decimal_to_records_and_refuses_encoding():
    model = train_table_model()
    assert np.array_equal(
        model.encode({"size": "1,125", "city": "Oslo"}, decimal=",")[0],
        model.encode({"size": 1.125, "city": "Oslo"})[0],
    )
    with pytest.raises(InputError, match="encoding='cp1250' does not apply"):
        model.predict({"size": 1, "city": "Oslo"}, encoding="cp1250")


def test_predict_reads_pixel_table_with_label_and_refuses_wrong_width(digits, tmp_path):
    model, x, y, expected = digits
    frame = pandas.DataFrame(x.reshape(-1, 784)).add_prefix("pixel")
    assert model.answer(frame.assign(label=y)).values.tolist() == expected.tolist()
    frame.iloc[:, :100].to_csv(tmp_path / "narrow.csv", index=False)
    with pytest.raises(InputError, match="784"):
        model.predict(tmp_path / "narrow.csv")
