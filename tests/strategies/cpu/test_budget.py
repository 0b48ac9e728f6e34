"""A budget of `steps` ends an epoch's loop on a CPU."""

import jax
import pytest

from jaxnn import fit
from jaxnn.strategies.cpu import native
from tests.support.reference import DATA, KEY, assert_close, make_network

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the strategies run on a CPU")


@pytest.mark.parametrize(("strategy", "expected_count"), [("batch_minor", 15), ("native", 16)])
def test_fit_loads_no_block_past_budget_and_equals_reference(strategy, expected_count, monkeypatch):
    net, loaded = make_network(), []
    monkeypatch.setattr(
        native, "MAX_BLOCK_VALUES", 2 * (2 * net.input_size + native._count_padding(2, net.dtype))
    )

    def record_batch(key, x):
        jax.debug.callback(loaded.append, x)
        return x

    def run_fit(**settings):
        trained, history = fit(KEY, net, DATA, steps=15, batch_size=2, optimizer="adam", **settings)
        return trained, history.cost, history.accuracy

    # An epoch has 12 steps, which `native` loads in blocks of 2.
    assert_close(run_fit(strategy=strategy, distort=record_batch), run_fit(strategy="reference"))
    assert len(loaded) == expected_count
