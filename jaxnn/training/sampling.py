"""Which rows and labels a run trains on, and for how many epochs: subsets, bootstrap samples and label noise."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn.core.metrics import METRICS, r2
from jaxnn.core.network import Network
from jaxnn.core.validation import validate_class_targets
from jaxnn.errors import InputError
from jaxnn.training.data import TrainingData
from jaxnn.training.keys import ORDER_COUNT, derive_sampling_keys
from jaxnn.training.settings import MAX_EPOCHS, Settings
from jaxnn.training.shuffle import shuffle_indices
from jaxnn.training.state import State


def sample_rows(state: State, data: TrainingData) -> TrainingData:
    """Select the run's rows: `x` whole, with their `indices` into it (None for all), targets and weights."""
    settings, (x, y, weights, indices, _) = state.settings, data
    positions = None
    if uses_sampling(settings):
        subset_key, bootstrap_key, noise_key = derive_sampling_keys(state.counters.key, settings.seed)
        size = settings.train_size or data.row_count
        positions = (
            shuffle_indices(subset_key, data.row_count, size) if settings.train_size else jnp.arange(size)
        )
        if settings.bootstrap:
            positions = positions[jax.random.randint(bootstrap_key, (size,), 0, size)]
        indices = positions if indices is None else indices[positions]
    if indices is not None:
        y, weights = y[indices], None if weights is None else weights[indices]
    if settings.label_noise is not None and positions is not None:
        # A key for each row gives it the same label in every subset, and each time that it is resampled.
        keys = jax.vmap(jax.random.fold_in, (None, 0))(noise_key, positions)
        y = jax.vmap(lambda key, label: _corrupt_label(key, label, state.network, settings.label_noise))(
            keys, y
        )
    return TrainingData(x, y, weights, indices)


def _corrupt_label(key: Array, label: Array, net: Network, probability: Any) -> Array:
    """With this probability, replace a label by another class, chosen uniformly."""
    draw, choice = jax.random.uniform(key, (2,))
    offset = 1 + (choice * (net.output_size - 1)).astype(jnp.int32)
    if net.output_size == 1:
        other = -label if net.output_activation == "tanh" else 1 - label
    else:
        other = jnp.roll(label, offset) if label.ndim else (label + offset) % net.output_size
    return jnp.where(draw < probability, other, label)


def uses_sampling(settings: Settings) -> bool:
    """Whether the seed selects a member's rows or labels."""
    return bool(settings.train_size or settings.bootstrap) or settings.label_noise is not None


def get_batch_group(settings: Settings) -> tuple[Any, ...]:
    """Return the numbers that members with the same static settings must share to train on the same batches.

    The settings may be one member's scalars, or columns with a value for each member.
    """
    seed = settings.seed if uses_sampling(settings) else settings.seed % ORDER_COUNT
    return seed, *(value for value in (settings.label_noise, settings.steps) if value is not None)


def count_batches(settings: Settings, row_count: int) -> int:
    """Count the steps of a whole epoch on data of `row_count` rows."""
    return -(-(settings.train_size or row_count) // settings.batch_size)


def count_epochs(settings: Settings, row_count: int) -> Any:
    """Return `epochs`, or the number of epochs that `steps` starts. Columns of settings give a column."""
    if settings.steps is None:
        return settings.epochs
    epoch_count = -(-np.asarray(settings.steps) // count_batches(settings, row_count))
    if (epoch_count > MAX_EPOCHS).any():
        raise InputError(
            f"steps={settings.steps} takes more than {MAX_EPOCHS:,} epochs on this data. Lower it."
        )
    return epoch_count


def check_settings_against_data(
    net: Network, settings: Settings, data: TrainingData, validation: TrainingData | None
) -> None:
    """Reject settings that cannot take effect on this data."""
    if (settings.train_size or 0) > data.row_count:
        raise InputError(f"train_size={settings.train_size:,} exceeds the {data.row_count:,} training rows.")
    has_classes = data.y.dtype.kind == "i" or net.output_activation in ("sigmoid", "softmax", "tanh")
    if settings.label_noise is not None and not has_classes:
        raise InputError(f"label_noise needs classes, but the targets of {net} are quantities.")
    if validation is None and settings.validate_every:
        raise InputError("validate_every has no effect without validation rows. Pass validation=(x, y).")
    if validation is not None and settings.metric in METRICS.values() and settings.metric is not r2:
        validate_class_targets(validation.y, net.output_size, net.output_activation)
