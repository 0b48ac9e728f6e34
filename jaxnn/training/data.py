"""Training data: validated once, weighted, and copied to the device."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn._utils.arrays import to_numeric_array
from jaxnn._utils.devices import cast_aligned
from jaxnn._utils.tracing import is_traced, replicate_shards
from jaxnn.core.metrics import decode_classes
from jaxnn.core.network import Network
from jaxnn.core.validation import are_labels
from jaxnn.errors import InputError

Data = tuple[Any, ...]
"""(x, y), or (x, y, weights) with a weight for each row."""

ClassWeight = str | Sequence[float] | Mapping[int, float] | None

_OUTPUT_RANGES: dict[Any, tuple[float, float]] = {
    "sigmoid": (0, 1),
    "softmax": (0, 1),
    "tanh": (-1, 1),
    "relu": (0, np.inf),
}


class TrainingData(NamedTuple):
    """Inputs, targets (integer labels, or float rows as wide as the outputs) and optional weights.

    `indices` selects the rows to use, without a copy. `mask` is False for the repeats that pad validation rows,
    which have a weight of 0. For a stack of members, any array may have a leading axis with an entry for each group.
    """

    x: Array
    y: Array
    weights: Array | None = None
    indices: Array | None = None
    mask: Array | None = None

    @property
    def row_count(self) -> int:
        """The number of selected rows."""
        return self.x.shape[-2] if self.indices is None else self.indices.shape[-1]

    def get_group_axes(self) -> Any:
        """For each array, 0 if it has a leading group axis, else None, as `vmap` takes them."""
        ranks = (2, 2 if jnp.issubdtype(self.y.dtype, jnp.floating) else 1, 1, 1, 1)
        axes: list[Any] = [None if a is None or a.ndim == n else 0 for a, n in zip(self, ranks, strict=True)]
        return TrainingData(*axes)

    def gather_rows(self) -> TrainingData:
        """Copy the selected rows."""
        arrays = self._replace(indices=None)
        return self if self.indices is None else jax.tree.map(lambda array: array[self.indices], arrays)


def is_regression(net: Network, data: TrainingData) -> bool:
    """Whether the targets are quantities: rows of floats, for outputs that are not probabilities."""
    return jnp.issubdtype(data.y.dtype, jnp.floating) and net.output_activation in (
        "linear",
        "relu",
        "gelu",
        "silu",
    )


def parse_training_data(data: Data, name: str = "training") -> TrainingData:
    """Convert a caller's tuple to numeric arrays of one length."""
    if isinstance(data, TrainingData):
        return data
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise InputError(f"The {name} data must be a pair (x, y), or (x, y, weights).")
    data = [replicate_shards(part) if isinstance(part, jax.Array) else part for part in data]  # type: ignore[assignment]
    x, y = to_numeric_array(data[0], f"the {name} inputs"), to_numeric_array(data[1], f"the {name} targets")
    if x.ndim != 2 or len(x) == 0:
        raise InputError(
            f"The {name} inputs must be one or more flat rows, not of shape {x.shape}. "
            "x.reshape(len(x), -1) flattens each example."
        )
    if y.shape[:1] != x.shape[:1] or y.ndim > 2:
        raise InputError(f"There are {len(x)} rows of {name} inputs, but targets of shape {y.shape}.")
    return TrainingData(
        x, y, None if len(data) == 2 or data[2] is None else _validate_weights(data[2], len(x))
    )


def validate_training_data(
    net: Network,
    data: Data,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    name: str = "training",
) -> TrainingData:
    """Check that the data suits the network, and cast it, without a transfer. Only concrete values are checked."""
    x, y, weights, *_ = parse_training_data(data, name)
    row_count, output_size = len(y), net.output_size
    if x.shape[1] != net.input_size:
        raise InputError(f"The network takes {net.input_size} inputs, but the {name} rows have {x.shape[1]}.")
    has_labels = output_size > 1 and are_labels(y, (row_count, output_size))
    if not has_labels and y.size != row_count * output_size:
        raise InputError(
            f"The {name} targets, of shape {y.shape} and dtype {y.dtype}, do not match {output_size} outputs. "
            f"Pass integer labels of shape ({row_count},), or numbers of shape ({row_count}, {output_size})."
        )
    if not is_traced(y):
        _check_targets(np.asarray(y), net, has_labels, name)
    y = y.astype(np.int32) if has_labels else y.astype(net.dtype).reshape(row_count, output_size)
    if sample_weight is not None:
        weights = _validate_weights(sample_weight, row_count) * (1 if weights is None else weights)
    if class_weight is not None:
        if is_regression(net, TrainingData(x, y)):
            raise InputError(
                "Regression has no classes to weight. Pass sample_weight in place of class_weight."
            )
        labels = y if has_labels else decode_classes(jnp.asarray(y), net.output_activation)
        weights = apply_class_weights(weights, labels, max(output_size, 2), class_weight)
    if weights is not None:
        weights = _validate_weights(weights, row_count)
        # Only their ratios matter, and at this scale they neither overflow nor underflow in float32.
        weights = (weights / weights.max()).astype(net.dtype)
    return TrainingData(cast_aligned(x, net.dtype), y, weights)


def apply_class_weights(weights: Any, labels: Any, class_count: int, class_weight: ClassWeight) -> Any:
    """Multiply each row's weight by that of its class. `weights` of None are all 1."""
    if class_weight is None:
        return weights
    factors = _compute_class_weights(labels, class_count, class_weight, weights)
    return factors if weights is None else weights * (factors if is_traced(factors) else np.asarray(factors))


def _compute_class_weights(
    labels: Array, class_count: int, class_weight: ClassWeight, sample_weight: Array | None
) -> Array:
    """Compute the weight of each row's class. "balanced" gives every class the same total weight."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        scaled = None if sample_weight is None else sample_weight / sample_weight.max()
        totals = jnp.bincount(labels, scaled, length=class_count)
        return 1 / jnp.where(totals > 0, totals, 1)[labels]
    values: Any = class_weight
    if isinstance(values, Mapping) and set(values) <= set(range(class_count)):
        values = [values.get(label, 1.0) for label in range(class_count)]
    if isinstance(values, str | Mapping) or not np.iterable(values) or len(list(values)) != class_count:
        raise InputError(
            f"class_weight must be 'balanced', or a list or dict for the classes 0 to {class_count - 1}, "
            f"not {class_weight!r}."
        )
    return jnp.asarray(values if is_traced(values) else to_numeric_array(values, "class_weight"))[labels]


def check_finite_inputs(data: TrainingData | None, name: str = "training") -> None:
    """Reject inputs that hold NaN or infinity, and name the first such row."""
    if data is None:
        return
    finite_mask = (
        np.isfinite(data.x).all(axis=-1) if isinstance(data.x, np.ndarray) else _find_finite_rows(data.x)
    )
    if not (finite_mask := np.asarray(finite_mask)).all():
        row = np.argwhere(~finite_mask)[0, -1]
        raise InputError(f"Row {row} of the {name} inputs holds NaN or infinity. Impute it or drop the row.")


@jax.jit
def _find_finite_rows(x: Array) -> Array:
    return jnp.sum(x * 0, axis=-1) == 0  # a sum is vectorized better than `all`


def _check_targets(y: np.ndarray, net: Network, has_labels: bool, name: str) -> None:
    if not np.isfinite(y).all():
        row = np.argwhere(~np.isfinite(y))[0, 0]
        raise InputError(f"Row {row} of the {name} targets is NaN or infinity. Drop the row.")
    limits = (0, net.output_size - 1) if has_labels else _OUTPUT_RANGES.get(net.output_activation)
    if limits and (invalid := y[(y < limits[0]) | (y > limits[1])]).size:
        raise InputError(
            f"The {name} targets hold {invalid[0]}, but these outputs take {limits[0]} to {limits[1]}. "
            "Use one output for each class, with labels from 0, or output='linear' for regression."
        )
    if net.output_activation == "tanh" and net.output_size == 1 and y.dtype.kind in "biu" and not y.all():
        raise InputError(
            "A single tanh output takes the labels −1 and +1. For 0 and 1, use output='sigmoid'."
        )


def _validate_weights(weights: Any, row_count: int) -> Any:
    if is_traced(weights):
        weights = replicate_shards(weights)
    else:
        weights = np.asarray(to_numeric_array(weights, "the sample weights"), float)
    if weights.shape != (row_count,):
        raise InputError(f"There are {row_count} rows, but weights of shape {weights.shape}.")
    if not is_traced(weights) and not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError("Weights must be finite and not negative, and they cannot all be zero.")
    return weights
