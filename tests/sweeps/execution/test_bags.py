import jax
import numpy as np
import pytest

from jaxnn.sweeps.execution.bags import prepare_bag_data
from jaxnn.sweeps.grid.expansion import expand_grid
from jaxnn.training.data import parse_training_data


@pytest.mark.parametrize(
    ("row_count", "fold_count", "batch_size"), [(7, 3, 32), (101, 6, 32), (300, 2, 1000)]
)
def test_prepare_bag_data_trains_on_exactly_the_rows_of_other_folds(row_count, fold_count, batch_size):
    indices = np.arange(row_count)
    row_folds = np.random.default_rng(0).permutation(row_count) % fold_count
    rows = parse_training_data((indices[:, None].astype("f"), indices % 2))
    configs = expand_grid({}, [{"batch_size": batch_size}]).configs
    (group,) = prepare_bag_data(jax.random.key(0), rows, row_folds, configs, 2, None, False).groups
    for fold in range(fold_count):
        training = np.asarray(group.training.x)[group.training.indices[fold], 0]
        assert set(training) == set(indices[row_folds != fold])
        validation = group.validation.x[fold, group.validation.weights[fold] > 0, 0]
        assert np.array_equal(group.validation.mask[fold], group.validation.weights[fold] > 0)
        assert sorted(validation) == indices[row_folds == fold].tolist()
