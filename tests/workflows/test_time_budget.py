from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics

import jaxnn
from jaxnn.workflows import time_budget
from tests.support.committees import generate_classification_table
from tests.support.sweeps import assert_close, count_trained_epochs

TABLE, EPOCHS = generate_classification_table(), 5


@pytest.fixture(scope="module")
def baseline():
    """The run without a time budget, and the number of epochs that its networks trained in all."""
    updates = []
    return jaxnn.train(TABLE, epochs=EPOCHS, progress=updates.append), count_trained_epochs(updates)


@pytest.fixture
def clock(monkeypatch):
    """A fake clock that its progress callback advances by `seconds_per_epoch` for each network's epoch."""
    clock = SimpleNamespace(seconds=0.0, seconds_per_epoch=1, fractions=[])

    def advance_time(update):
        clock.seconds += clock.seconds_per_epoch * float(count_trained_epochs([update]))
        clock.fractions.append(update.done)

    clock.monotonic, clock.advance_time = lambda: clock.seconds, advance_time
    for module_name in ("jaxnn.workflows.train", "jaxnn.workflows.time_budget"):
        monkeypatch.setattr(f"{module_name}.time", clock)
    return clock


def compute_log_loss(run):
    return metrics.log_loss(TABLE.y[run.out_of_fold_indices], run.out_of_fold.prediction.probabilities)


def test_time_budget_adds_networks_lowers_out_of_fold_loss_and_stops(baseline, clock):
    expected, seconds = baseline[0], 3.0 * baseline[1]
    run = jaxnn.train(TABLE, epochs=EPOCHS, time_budget=seconds, progress=clock.advance_time)
    assert len(run.model.networks) > len(expected.model.networks)
    assert compute_log_loss(run) <= compute_log_loss(expected)
    assert 0.6 * seconds < clock.seconds <= seconds
    assert clock.fractions == sorted(clock.fractions) and clock.fractions[-1] <= 1
    assert run.model.settings["time_budget"] == seconds


def test_time_budget_that_is_too_short_gives_the_default_committee(baseline, clock):
    run = jaxnn.train(TABLE, epochs=EPOCHS, time_budget=1, progress=clock.advance_time)
    assert_close(run.model.network, baseline[0].model.network, 0)
    assert clock.seconds == baseline[1]


def test_time_budget_discards_a_round_that_passes_the_deadline(baseline, clock, monkeypatch):
    train_bags = time_budget.train_bags

    def train_bags_slowly(*arguments, **options):
        clock.seconds_per_epoch = 1000
        return train_bags(*arguments, **options)

    monkeypatch.setattr(time_budget, "train_bags", train_bags_slowly)
    run = jaxnn.train(TABLE, epochs=EPOCHS, time_budget=3.0 * baseline[1], progress=clock.advance_time)
    assert clock.seconds > 3 * baseline[1]
    assert_close(run.model.network, baseline[0].model.network, 0)
    np.testing.assert_array_equal(
        run.out_of_fold.prediction.probabilities, baseline[0].out_of_fold.prediction.probabilities
    )
