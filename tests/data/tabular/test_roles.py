import jax.numpy as jnp
import numpy as np
import pandas
import pytest

import jaxnn
from jaxnn import InputError
from jaxnn.data.encoding import fit_encoding
from jaxnn.data.encoding.encoders import encoder_from_json

COLUMNS = {
    "size": [1.5, 2.5, 3.5, 4.5, 5.5],
    "paid": ["yes", "no", "", "no", "yes"],
    "clinic": ["north", "South", "east", "NORTH ", "south"],
    "day": ["31/01/2024", "01/02/2024", "", "02/01/2024", "01/02/2024"],
    "share": ["1", "0", "", "2.5", "4"],
}
ROLES = {"group": "Clinic", "time": 4, "sample_weight": "share"}


def test_load_data_reads_role_columns_for_rows_that_have_target():
    data = jaxnn.load_data(COLUMNS, **ROLES)
    assert data.target_name == "paid" and data.weights.tolist() == [1, 0, 2.5, 4]
    assert data.groups[0] == data.groups[2] != data.groups[1] == data.groups[3]
    assert (data.times - data.times.min()).tolist() == [29, 30, 0, 30]
    assert data.take(np.array([3, 0])).weights.tolist() == [4, 1]


def test_encoder_needs_time_but_neither_groups_nor_weights():
    encoder = encoder_from_json(fit_encoding(jaxnn.load_data(COLUMNS, **ROLES).inputs).to_json())
    assert list(encoder.get_column_slices()) == ["size", "day"]
    assert dict(encoder.describe())["share"] == "left out: the sample weights"
    named, unnamed = {"size": 2.0, "day": "2024-01-05"}, [[2.0, "2024-01-05"]]
    np.testing.assert_array_equal(encoder.encode(named)[0], encoder.encode(unnamed)[0])
    assert jaxnn.load_data(COLUMNS, schema=encoder.input_schema).weights.tolist() == [1, 0, 2.5, 4]
    unweighted = jaxnn.load_data(named | {"paid": "no"}, schema=encoder.input_schema)
    assert unweighted.weights is None and "weighted equally" in unweighted.notes[0]


@pytest.mark.parametrize("convert", [list, np.array, pandas.Series, pandas.Categorical, jnp.array])
def test_load_data_aligns_arrays_with_rows(convert):
    values = convert([5, 6, 7, 5, 9])
    table = jaxnn.load_data(COLUMNS, target="paid", sample_weight=values, time=values)
    assert table.weights.tolist() == table.times.tolist() == [5, 6, 5, 9]
    arrays = jaxnn.load_data((np.eye(5), np.arange(5) % 2), group=values)
    assert arrays.groups.tolist() == [0, 1, 2, 0, 3]


def test_load_data_reads_times_from_datetime_index():
    frame = pandas.DataFrame(COLUMNS, pandas.date_range("1970-01-03", periods=5))
    for time in (frame.index, frame.index.to_numpy()):
        data = jaxnn.load_data(frame, target="paid", time=time)
        assert data.times.tolist() == [2, 3, 5, 6]


def test_load_data_divides_array_between_training_and_test_splits(tmp_path):
    path, y = tmp_path / "rows.npz", np.arange(4) % 2
    np.savez(path, x_train=np.eye(4), y_train=y, x_test=np.eye(4)[:2], y_test=y[:2])
    data = jaxnn.load_data(path, sample_weight=np.arange(6), group=np.arange(4))
    assert data.weights.tolist() == [0, 1, 2, 3] and data.test.weights.tolist() == [4, 5]


def test_load_data_groups_missing_groups_and_drops_missing_times():
    pair = np.arange(4.0)[:, None], np.arange(4) % 2
    grouped = jaxnn.load_data(pair, group=["a", None, "b", ""])
    assert grouped.groups.tolist() == [0, 1, 2, 1] and "form one group" in grouped.notes[0]
    timed = jaxnn.load_data(pair, time=[3, np.nan, 1, 2], sample_weight=[1, 2, 3, 4])
    assert timed.inputs[:, 0].tolist() == [0, 2, 3] and timed.weights.tolist() == [1, 3, 4]
    assert "Left out 1 row with no usable time" in timed.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "ward"}, "no column 'ward'"),
        ({"group": "paid"}, "is the target, so it cannot also be group"),
        ({"group": ["clinic", "day"]}, "one column, .* each of the 5 rows, but this list has 2 values"),
        ({"group": np.eye(5)}, "flat array"),
        ({"time": 0.5}, "flat array"),
        ({"time": "clinic"}, "time needs dates, times or numbers. Column 'clinic' has 'north' in row 1"),
        ({"sample_weight": "day"}, "needs a number"),
        ({"sample_weight": [1, -2, 1, 1, 1]}, "'-2' in row 2"),
        ({"sample_weight": [1, 1, 1, np.inf, 1]}, "in row 4"),
        ({"sample_weight": [1, 1, 1, 1, None]}, "in row 5"),
        ({"sample_weight": [0] * 5}, "is 0"),
    ],
)
def test_load_data_names_cause_for_invalid_role(options, message):
    with pytest.raises(InputError, match=message):
        jaxnn.load_data(COLUMNS, target="paid", **options)


def test_load_data_rejects_column_name_for_arrays():
    with pytest.raises(InputError, match="names a column"):
        jaxnn.load_data((np.eye(4), np.arange(4) % 2), group="clinic")


def test_time_column_that_counts_rows_is_not_an_identifier():
    table = {"timestamp": np.arange(50), "y": np.arange(50) % 7 / 2, "x": np.arange(50) % 3}
    for options, is_input in (({}, False), ({"time": "timestamp"}, True)):
        encoding = jaxnn.prepare(table, target="y", **options).encoding
        assert ("identifier" not in dict(encoding.describe())["timestamp"]) == is_input
