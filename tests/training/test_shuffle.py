from functools import partial

import jax
import numpy as np
import pytest
from scipy import stats

from jaxnn.training.keys import derive_epoch_keys
from jaxnn.training.shuffle import shuffle_indices


def sample_permutations(count, row_count):
    keys = jax.random.split(jax.random.key(0), count)
    return np.asarray(jax.jit(jax.vmap(partial(shuffle_indices, row_count=row_count)))(keys))


@pytest.mark.parametrize("row_count", [1, 2, 4])
def test_shuffle_indices_on_few_rows_is_uniform(row_count):
    orders, counts = np.unique(sample_permutations(12_000, row_count), axis=0, return_counts=True)
    assert (np.sort(orders) == np.arange(row_count)).all()
    assert len(orders) == np.prod(range(1, row_count + 1))
    assert row_count == 1 or stats.chisquare(counts).pvalue > 0.001


def test_shuffle_indices_on_many_rows_is_independent_of_position():
    row_count = 50_021
    orders = sample_permutations(4, row_count)
    assert (np.sort(orders) == np.arange(row_count)).all()
    # A row's decile of the data says nothing of its position, of its neighbour, or of the next shuffle.
    deciles = orders * 10 // row_count
    for other in (np.sort(deciles), np.roll(deciles, 1, axis=1), np.roll(deciles, 1, axis=0)):
        assert stats.chisquare(np.bincount((10 * deciles + other).ravel())).pvalue > 0.001
    # Neighbours in the data meet in a batch of 10 about 9 times in an epoch.
    assert 18 < (np.diff(np.argsort(orders) // 10) == 0).sum() < 60


def test_derive_epoch_keys_equals_split_of_epoch_key():
    key = jax.random.key(3)
    actual = [jax.random.key_data(each) for each in derive_epoch_keys(jax.random.key_data(key), 5)]
    np.testing.assert_array_equal(actual, jax.random.key_data(jax.random.split(jax.random.fold_in(key, 5))))
