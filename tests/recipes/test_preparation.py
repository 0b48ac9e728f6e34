import numpy as np
import pandas
import pytest

import jaxnn
from jaxnn import InputError
from jaxnn.recipes.problem import merge_validation_rows


def test_prepare_fits_encoders_on_training_rows_only():
    random = np.random.default_rng(0)
    problem = jaxnn.prepare((random.normal(5, 3, (60, 2)), random.normal(100, 9, 60)))
    assert problem.counts == {"training": 40, "validation": 8, "test": 12}
    for part in (problem, *problem.folds(3)):
        np.testing.assert_allclose(np.hstack(part.training).mean(axis=0), 0, atol=1e-5)


def test_prepare_reads_flat_digits_but_not_other_rows_as_pictures():
    digits = jaxnn.load_data().test
    for flat in (digits.inputs.reshape(-1, 784), digits.inputs.reshape(-1, 784) / 255):
        np.testing.assert_array_equal(
            jaxnn.prepare((flat, digits.targets), test_fraction=0).source.inputs, digits.inputs
        )
    counts = np.random.default_rng(0).integers(0, 256, (1000, 784), np.uint8)
    assert jaxnn.prepare((counts, digits.targets), test_fraction=0).source.inputs.shape == (1000, 784)


def test_prepare_accepts_one_column_frame_as_target():
    frame = pandas.DataFrame({"size": [1, 5, 2, 7], "paid": ["no", "yes"] * 2})
    assert (
        jaxnn.prepare((frame[["size"]], frame[["paid"]]), test_fraction=0).source.targets.tolist()
        == ["no", "yes"] * 2
    )
    with pytest.raises(InputError, match="y has 2 columns"):
        jaxnn.prepare((frame[["size"]], frame), test_fraction=0)


def test_prepare_keeps_weights_with_their_rows_through_every_split():
    values = np.arange(1.0, 61)
    problem = jaxnn.prepare({"a": values % 7, "y": values / 8, "weight": values}, sample_weight="weight")
    np.testing.assert_array_equal(problem.test.weights, problem.test.targets * 8)
    for part in (problem, *problem.folds(2), merged := merge_validation_rows(problem)):
        np.testing.assert_allclose(part.training_weights, part.targets.decode(part.training[1]) * 8, 1e-5)
    expected = problem.targets.decode(problem.validation[1]) * 8
    np.testing.assert_allclose(problem.validation_weights, expected, 1e-5)
    assert (
        merged.counts == {"training": 48, "validation": 0, "test": 12} and merged.validation_weights is None
    )


def test_prepare_with_time_orders_training_validation_and_test_rows():
    days = np.random.default_rng(0).permutation(60)
    problem = jaxnn.prepare({"day": days.astype("M8[D]"), "sales": days / 8}, time="day")
    parts = [problem.targets.decode(y) for _, y in (problem.training, problem.validation)]
    assert [sorted(np.rint(y * 8)) for y in (*parts, problem.test.targets)] == [
        list(range(*bounds)) for bounds in ((0, 40), (40, 48), (48, 60))
    ]


def test_prepare_encodes_validation_data_with_training_statistics():
    data = {"a": [1.0, 3.0] * 2, "paid": ["no", "yes"] * 2, "w": [1] * 4}
    validation = {"w": [5, 6], "paid": ["YES", "no"], "a": [4.0, 2.0]}
    problem = jaxnn.prepare(data, validation=validation, test_fraction=0, sample_weight="w")
    assert [part.tolist() for part in problem.validation] == [[[2], [0]], [1, 0]]
    assert problem.validation_weights.tolist() == [5, 6] and problem.counts["training"] == 4
    assert problem.validation_origin == "data"
    with pytest.raises(InputError, match=r"validation data.*no class 'maybe'"):
        jaxnn.prepare(data, target="paid", validation=validation | {"paid": ["maybe", "no"]})


def test_prepare_out_of_fold_skips_only_default_validation_rows_of_tables():
    pair = np.arange(60.0)[:, None], np.arange(60) % 2
    problems = [jaxnn.prepare(pair, out_of_fold=True, validation=each) for each in (None, 0.25)]
    assert [(each.counts["validation"], each.validation_origin) for each in problems] == [
        (0, "default"),
        (12, "fraction"),
    ]
    assert jaxnn.prepare(out_of_fold=True).counts["validation"] == 667
