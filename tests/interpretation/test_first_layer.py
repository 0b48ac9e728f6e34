"""Explanations of networks with an embedding, against full forward passes."""

import jax
import numpy as np
import pytest

import jaxnn
from jaxnn.data.encoding.encoders import PixelEncoder, fit_encoding
from jaxnn.data.encoding.targets import LabelEncoder
from jaxnn.data.tabular.dataframes import as_table
from jaxnn.interpretation import importance
from tests.support.figures import render_texts
from tests.support.models import build_embedded_network, build_random_network


@pytest.mark.parametrize("buffer_size", [1, 2**23])
def test_explain_importance_of_embedded_committee_equals_full_forward_passes(monkeypatch, buffer_size):
    random = np.random.default_rng(0)
    table = {"a": [None, *random.normal(size=59)], "city": ["Oslo", "Rome"] * 30, "b": random.normal(size=60)}
    embedded = build_embedded_network((5, 6, 2), (0, 4), "softmax")
    committee = jaxnn.Committee((embedded, build_random_network((5, 2), output="softmax"), embedded))
    model = jaxnn.Model(committee, fit_encoding(as_table(table)), LabelEncoder(("no", "yes")))
    x, replacements, _ = importance._sample_rows(model, table, 2048, np.random.default_rng(0), {})
    expected = {}
    for name, columns in model.encoding.get_column_slices().items():
        permuted = x.copy()
        permuted[:, columns] = replacements[:, columns]
        expected[name] = np.abs(model.outputs(permuted) - model.outputs(x))[:, 1].mean()
    monkeypatch.setattr(importance, "_MAX_BUFFERED_OUTPUTS", buffer_size)
    assert jaxnn.explain(model, table).importance.columns == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("sizes", [(6, 1), (6, 4, 1)])
def test_explain_contributions_of_embedded_picture_network_sum_to_output(sizes):
    net = build_embedded_network(sizes, (1, 4))
    explanation = jaxnn.explain(
        jaxnn.Model(net, PixelEncoder((2, 3), False)), np.uint8([[0, 90, 9], [255, 40, 0]])
    )
    decision = explanation.decision
    contributions = decision.pushes if decision.pixel_pushes is None else decision.pixel_pushes
    expected = jax.jit(jaxnn.apply)(net, explanation.picture.ravel()).item()
    assert contributions.sum() + decision.bias == pytest.approx(expected, abs=1e-5)
    assert explanation.weights.shape == (sizes[1], 2, 3)


def test_network_diagram_draws_embedding_outputs():
    figure = jaxnn.plots.network_diagram(build_embedded_network((2, 3, 1), (0,)), names=[["a", "b"]])
    assert {"A 2-3-1 network", "Embedding layer", "4 values"} <= set(render_texts(figure))
