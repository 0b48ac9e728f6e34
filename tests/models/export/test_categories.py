import unicodedata

import numpy as np
import pytest

import jaxnn
from jaxnn.data.encoding.features import CategoricalFeature
from jaxnn.data.encoding.table_encoder import TableEncoder
from jaxnn.data.tabular.dataframes import as_table
from jaxnn.data.tabular.text import MISSING_MARKERS
from tests.support.onnx_models import run_onnx, to_onnx_columns

LEVELS = {
    "words": ("oslo", "new york", "st. louis", "etc..", "inc .", "inc ", "inc", "n/a"),
    "missing": ("oslo", "", "rome"),
    "NA as a code": ("na", "eu", "sa"),
    "none as a level": ("none", "some"),
    "accents": (
        "zu\u0308rich",
        "zurich",
        "straße",
        "москва",
        "οδοσ",
        "οδος",
        "i\u0307zmir",
        "東京",
        "\u1109\u1165",
    ),
    "regex syntax": ("a+b", "(c)", "[d]", "e|f", "g\\h", "$5", "*", "a.b", "a-b #1", "<=50k"),
    "letter case": ("AA", "Aa", "aa", "b", "Bb", "NA", ""),
    "numerals": ("0", "7", "70", "-7", "2.5", "0.25", "1.2.3", "12345678901234567890"),
    "spelled numerals": ("3.1", "3.10", "007", "7", "8"),
    "true and false": ("false", "true"),
    "yes and no": ("no", "yes", ""),
    "0 and 1": ("0", "1"),
    "one level": ("only",),
    "long levels": tuple(f"{index} {'long text ' * 90}end" for index in range(20)),
    "most levels": tuple(f"level {index}" for index in range(256)),
}
OTHER_TEXTS = (
    *MISSING_MARKERS,
    *("na", "none", "lima", "true", "false", "yes", "no", "0", "1", "1.0", "00", "07", "-07", "7.00", "2.50"),
    *("02.5", "3.100", "8.0", "0.0", "axb", "aab", "aA", "bB", "İzmir", "STRAẞE", "oslo rome", "."),
)


def generate_spellings(text):
    composed = unicodedata.normalize("NFC", text)
    yield from (text, composed, text.upper(), composed.upper(), composed.title(), text[:-1])
    yield from (f"{text}.", f"{text}..", f" {text}\t\xa0", text.replace(" ", " \n "), f"\u200b{text}. ")


@pytest.mark.parametrize("has_other_input", [False, True])
@pytest.mark.parametrize("name", LEVELS)
def test_onnx_one_hot_equals_encoder_for_any_spelling(name, has_other_input, capfd):
    feature = CategoricalFeature("column", LEVELS[name], has_other_input)
    identity = jaxnn.Layer(np.eye(feature.width, dtype=np.float32), np.zeros(feature.width, np.float32))
    texts = [spelling for text in (*feature.levels, *OTHER_TEXTS) for spelling in generate_spellings(text)]
    encoder = TableEncoder((feature,), as_table({"column": ["a"]}).layout)
    model = jaxnn.Model(jaxnn.Network((identity,), ("linear",)), encoder)
    actual = run_onnx(model, to_onnx_columns({"column": texts}))["predictions"]
    expected = encoder.encode({"column": texts})[0]
    assert expected.any(axis=0).sum() >= feature.width - 1
    assert [text for text, row in zip(texts, actual != expected, strict=True) if row.any()] == []
    assert not capfd.readouterr().err
