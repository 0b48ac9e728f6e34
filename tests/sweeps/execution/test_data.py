"""A sweep's rows cross from the host to the device once."""

import jax
import numpy as np
import pytest

from jaxnn._utils import devices
from jaxnn.sweeps.execution import chunks
from tests.support.sweeps import TRAINING, assert_close, list_arrays, run_sweep


@pytest.fixture
def transferred_shapes(monkeypatch):
    """The shapes of the host arrays that are passed to `device_put`."""
    shapes, device_put = [], jax.device_put

    def record_transfer(tree):
        shapes.extend(leaf.shape for leaf in jax.tree.leaves(tree) if isinstance(leaf, np.ndarray))
        return device_put(tree)

    monkeypatch.setattr(jax, "device_put", record_transfer)
    return shapes


def count_rows(shapes, input_size):
    return sum(np.prod(shape[:-1]) for shape in shapes if len(shape) > 1 and shape[-1] == input_size)


@pytest.mark.parametrize(("options", "copy_count"), [({}, 1), ({"folds": 5}, 2)])
def test_sweep_transfers_each_training_and_validation_row_once(
    transferred_shapes, monkeypatch, options, copy_count
):
    monkeypatch.setattr(devices, "get_worker_count", lambda: 1)  # as on an accelerator
    run_sweep(validation=None, seeds=1, epochs=2, **options)
    assert count_rows(transferred_shapes, TRAINING[0].shape[1]) == copy_count * len(TRAINING[0])


def test_chunks_on_accelerator_select_their_folds_without_another_transfer(transferred_shapes, monkeypatch):
    monkeypatch.setattr(chunks, "get_max_chunk_size", lambda workload: 1)
    options = {"validation": None, "folds": 5, "seeds": 1, "epochs": 2}
    expected = run_sweep(**options)
    monkeypatch.setattr(devices, "get_worker_count", lambda: 1)
    monkeypatch.setattr(chunks, "get_platform", lambda: "gpu")
    transferred_shapes.clear()
    result = run_sweep(**options)
    assert count_rows(transferred_shapes, TRAINING[0].shape[1]) == 2 * len(TRAINING[0])
    assert_close(list_arrays(result), list_arrays(expected), 0)
