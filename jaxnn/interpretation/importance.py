"""Permutation importance: how much the predictions change when one column is shuffled across rows."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from threadpoolctl import threadpool_limits

from jaxnn.core.activations import get_activation_function
from jaxnn.core.network import Network, apply
from jaxnn.data.encoding.targets import TargetScaler
from jaxnn.errors import InputError
from jaxnn.interpretation.first_layer import compute_layer_inputs, get_source_indices
from jaxnn.models.model import Model, Prediction

MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 128, 2048
MAX_SAMPLE_CELLS = 2**20
MIN_ROWS_TO_SHUFFLE = 20
SYNTHETIC_DESCRIPTION = "synthetic values (numbers with the training mean and variance, uniform categories)"

# A larger committee is measured on proportionally fewer rows.
_NETWORKS_PER_FULL_SAMPLE = 4
_MAX_BUFFERED_OUTPUTS = 2**23


class Importance(NamedTuple):
    """The permutation importance of a model's columns.

    Attributes:
        columns: The importance of each column by name, largest first.
        measure: A description of what was measured.
        shares: Whether the values are fractions.
    """

    columns: dict[str, float]
    measure: str
    shares: bool


def compute_permutation_importance(
    model: Model, inputs: Any = None, **read_options: Any
) -> tuple[Importance, tuple[str, ...]]:
    """Return each column's importance on `inputs`, or on synthetic rows, and notes for the user."""
    if model.encoding:
        column_slices = model.encoding.get_column_slices()
    else:
        column_slices = {f"input {i + 1}": slice(i, i + 1) for i in range(model.input_size)}
    cell_count = MAX_SAMPLE_CELLS // math.ceil(len(model.members.networks) / _NETWORKS_PER_FULL_SAMPLE)
    sample_size = int(np.clip(cell_count // len(column_slices), MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE))
    x, replacements, notes = _sample_rows(model, inputs, sample_size, np.random.default_rng(0), read_options)

    # The empty slice replaces no column, so a column that the model ignores measures exactly 0.
    slices = [slice(0, 0), *column_slices.values()]
    predictions = map(model.decode, _iterate_permuted_outputs(model, x, replacements, slices))
    # Between these small products, idle BLAS threads would spin and take cores from JAX.
    with threadpool_limits(1, "blas"):
        baseline = next(predictions)
        values = {
            name: _measure_change(model, baseline, permuted)
            for name, permuted in zip(column_slices, predictions, strict=True)
        }

    if baseline.probabilities is not None:
        quantity = "Mean shift in probability"
    elif model.labels:
        quantity = "Fraction of predictions that change"
    elif isinstance(model.targets, TargetScaler) and model.targets.width > 1:
        quantity = "Mean change, in standard deviations,"
    else:
        quantity = f"Mean change in {model.target_name if model.targets else 'the outputs'}"
    measure = f"{quantity} when the column is shuffled{', on synthetic rows' if inputs is None else ''}"
    return Importance(
        dict(sorted(values.items(), key=lambda item: -item[1])), measure, bool(model.labels)
    ), notes


def _measure_change(model: Model, baseline: Prediction, permuted: Prediction) -> float:
    if permuted.probabilities is not None:
        return float(np.abs(permuted.probabilities - baseline.probabilities).sum(axis=1).mean() / 2)
    if model.labels:
        return float(np.mean(permuted.values != baseline.values))
    scale = model.targets.scale if isinstance(model.targets, TargetScaler) and model.targets.width > 1 else 1
    return float(np.mean(np.abs(permuted.values - baseline.values) / scale))


def _sample_rows(
    model: Model, inputs: Any, row_count: int, rng: np.random.Generator, read_options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Return `row_count` encoded rows, as many rows of replacement values, and notes."""
    if inputs is None:
        note = f"Measured on {SYNTHETIC_DESCRIPTION}. Pass a data file to measure on real rows."
        return _synthesize_rows(model, row_count, rng), _synthesize_rows(model, row_count, rng), (note,)
    x, _, notes = model.encode(inputs, **read_options)
    input_size = model.input_size
    if not len(x) or x.shape[1:] != (input_size,) or not np.isfinite(x).all():
        raise InputError(
            f"inputs must be one or more rows of {input_size} finite values; got shape {x.shape}."
        )
    # A small input is repeated, and each repetition gets different replacement values.
    rows = x[np.resize(rng.permutation(len(x)), row_count)].astype(np.float32)
    if len(x) >= MIN_ROWS_TO_SHUFFLE:
        return rows, rng.permutation(rows), notes
    note = f"Too few rows to shuffle; they are compared with {SYNTHETIC_DESCRIPTION}."
    return rows, _synthesize_rows(model, row_count, rng), (*notes, note)


def _synthesize_rows(model: Model, row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample encoded rows from the training statistics that the encoder stores."""
    features = getattr(model.encoding, "input_features", None)
    if features is None:
        return rng.standard_normal((row_count, model.input_size), np.float32)

    def synthesize_feature(feature: Any) -> np.ndarray:
        block = np.zeros((row_count, feature.width), np.float32)
        if hasattr(feature, "levels"):
            level_indices = [index for index, level in enumerate(feature.levels) if level] or [0]
            block[np.arange(row_count), rng.choice(level_indices, row_count)] = 1
            return block
        block[:, 0] = rng.standard_normal(row_count)
        for index in range(len(feature.cycles)):
            angle = rng.uniform(0, 2 * np.pi, row_count)
            block[:, 1 + 2 * index], block[:, 2 + 2 * index] = np.sin(angle), np.cos(angle)
        return block

    return np.hstack([synthesize_feature(feature) for feature in features])


def _iterate_permuted_outputs(
    model: Model, x: np.ndarray, replacements: np.ndarray, slices: list[slice]
) -> Iterator[np.ndarray]:
    """Yield, for each of `slices`, the outputs for `x` with those columns taken from `replacements`."""
    members, shape = model.members, (len(x), model.output_size)
    batch_size = max(_MAX_BUFFERED_OUTPUTS // math.prod(shape), 1)
    for start in range(0, len(slices), batch_size):
        batch = slices[start : start + batch_size]
        totals = np.zeros((len(batch), *shape))
        for net, count in zip(members.networks, members.counts, strict=True):
            device_net = jax.device_put(net)
            for total, z in zip(totals, _iterate_pre_activations(net, x, replacements, batch), strict=True):
                total += count * np.asarray(_apply_from_pre_activations(device_net, z), np.float64)
        yield from totals / len(members.indices)


def _iterate_pre_activations(
    net: Network, x: np.ndarray, replacements: np.ndarray, slices: list[slice]
) -> Iterator[np.ndarray]:
    """Yield the first layer's pre-activations for each of `slices`.

    A column affects them only through its own weights, so a wide table needs no full product for each column.
    """
    weights, bias = jax.device_get(net.layers[0])
    inputs, sources = compute_layer_inputs(net, x), get_source_indices(net)
    z, deltas = inputs @ weights.T + bias, compute_layer_inputs(net, replacements) - inputs
    order = np.argsort(sources, kind="stable")
    for start, stop in np.searchsorted(sources[order], [(each.start, each.stop) for each in slices]):
        indices = order[start:stop]
        yield z + deltas[:, indices] @ weights[:, indices].T


@jax.jit
def _apply_from_pre_activations(net: Network, z: Array) -> Array:
    a = get_activation_function(net.activations[0])(z)
    return apply(Network(net.layers[1:], net.activations[1:]), a) if net.layers[1:] else a
