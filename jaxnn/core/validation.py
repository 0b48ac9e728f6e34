"""Argument checks of the core, kept apart from its equations. Values are checked only if they are concrete."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from jaxnn._utils.tracing import is_traced
from jaxnn.errors import InputError

# A truth table has a hidden unit for each of its 2ⁿ rows.
MAX_TRUTH_TABLE_INPUTS = 16


def validate_key(key: Array) -> Array:
    """Return `key` if it is one random key."""
    with suppress(TypeError):
        if jax.random.key_data(key).ndim == 1:
            return key
    raise InputError("The first argument must be one random key, such as jax.random.key(0).")


def validate_sizes(sizes: Any) -> tuple[int, ...]:
    """Return the layer sizes as a tuple of integers."""
    sizes = tuple(sizes) if np.iterable(sizes) else (sizes,)
    if len(sizes) < 2 or not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise InputError(f"sizes must be two or more positive integers, like (784, 30, 10), not {sizes}.")
    return tuple(map(int, sizes))


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    """Require a function, or one of the names in `choices`."""
    if not callable(value) and not (isinstance(value, str) and value in choices):
        raise InputError(f"Unknown {name} {value!r}. Choose from {', '.join(choices)}, or pass a function.")


def check_integer(name: str, value: Any, minimum: int) -> None:
    """Require a concrete integer of at least `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        hint = " (static under jit)" if is_traced(value) else ""
        raise InputError(f"{name} must be an integer, at least {minimum}{hint}, not {value!r}.")


def check_nonnegative(name: str, value: Any) -> None:
    """Require one finite number that is not negative."""
    is_number = is_traced(value) or np.can_cast(np.asarray(value).dtype, np.float64, "same_kind")
    if not is_number or np.ndim(value) or not (is_traced(value) or 0 <= float(value) < np.inf):
        raise InputError(f"{name} must be one finite number, not below 0, not {value!r}.")


def check_scalar_cost(cost: ArrayLike) -> None:
    """Require a cost that can be differentiated with `grad`."""
    if shape := jnp.shape(cost):
        raise InputError(f"cost returned shape {shape}. Return one number, such as the sum or the mean.")


def check_input_size(x: Array, input_size: int) -> None:
    """Require one example, or rows of examples, with `input_size` values each."""
    if x.shape[-1:] != (input_size,):
        raise InputError(f"The model takes rows of {input_size} inputs, but x has shape {x.shape}.")


def check_output_layer(activation: Any, output_size: int) -> None:
    """Reject an output layer that is constant."""
    if activation == "softmax" and output_size == 1:
        raise InputError("A single softmax output is always 1. Use two outputs, or output='sigmoid'.")


def check_cross_entropy_outputs(net: Any) -> None:
    """Require one network whose outputs are probabilities."""
    if not hasattr(net, "layers"):
        raise InputError("A committee has no logits. Compute the cross-entropy of each of its networks.")
    if net.output_activation != "sigmoid" and not (
        net.output_activation == "softmax" and net.output_size > 1
    ):
        raise InputError(f"Cross-entropy needs sigmoid outputs, or two or more softmax outputs, not {net}.")


def check_sigmoid_layers(net: Any) -> None:
    """Require the activation whose derivative `backprop` hard-codes."""
    if set(net.activations) != {"sigmoid"} or net.embedding:
        raise InputError(f"backprop is written for sigmoid layers; use jax.grad for {net}.")


def are_labels(y: ArrayLike, output_shape: tuple[int, ...]) -> bool:
    """Whether `y` holds one integer for each row of outputs."""
    return jnp.shape(y) == output_shape[:-1] and not jnp.issubdtype(jnp.result_type(y), jnp.floating)


def check_class_labels(y: Array, output_shape: tuple[int, ...]) -> None:
    """Require one class index for each row of outputs."""
    if not are_labels(y, output_shape):
        raise InputError(
            f"Targets of shape {y.shape} and dtype {y.dtype} do not match outputs of shape {output_shape}. "
            "Pass one integer label, or one row of numbers, for each example."
        )
    class_count = output_shape[-1]
    if not is_traced(y) and (invalid := np.setdiff1d(y, range(class_count))).size:
        raise InputError(
            f"Label {invalid[0]} is out of range: {class_count} outputs take labels 0 to {class_count - 1}."
        )


def check_binary_labels(y: Any, remedy: str = "for more classes, pass one_against_rest(labels)") -> None:
    """Require labels that are all −1 or +1, or all 0 or 1."""
    if is_traced(y):
        return
    y = np.asarray(y)
    if not (((y == 1) | (y == -1)).all() or ((y == 1) | (y == 0)).all()):
        values = np.unique(y)
        raise InputError(
            f"The labels hold {', '.join(map(str, values[:5]))}{', …' if len(values) > 5 else ''}. "
            f"Use −1 and +1, or 0 and 1; {remedy}."
        )


def validate_class_targets(y: Any, output_size: int, activation: Any) -> Any:
    """Return whether `y` denotes classes, which for a single output means two. Concrete others are rejected.

    A bounded output also takes soft targets within its range.
    """
    if output_size > 1:
        return True
    y = y if is_traced(y) else np.asarray(y)
    is_soft = activation not in ("linear", "relu") and (abs(y * 1.0) <= 1).all()
    if not is_traced(y) and not is_soft:
        check_binary_labels(y, "a classification metric on more classes needs one output for each class")
    return not is_traced(y) or is_soft | ((y == 1) | (y == -1)).all() | ((y == 1) | (y == 0)).all()


def validate_row_mask(where: Any, outputs: Array) -> Array | None:
    """Return `where` as an array with a boolean for each row of `outputs`, of which some are True."""
    if where is None:
        return None
    mask, expected_shape = jnp.asarray(where), outputs.shape[:-1]
    if mask.dtype != bool or mask.shape != expected_shape:
        raise InputError(
            f"where must be a boolean mask of shape {expected_shape}, not {mask.dtype} of shape {mask.shape}."
        )
    if not is_traced(where) and not np.any(where):
        raise InputError("where selects no row.")
    return mask


def check_label_shape(y: Array, expected_shape: tuple[int, ...]) -> None:
    """Require one label for each example and perceptron."""
    if y.shape != expected_shape:
        raise InputError(
            f"y has shape {y.shape}. Pass one label for each example and unit: {expected_shape}."
        )


def check_single_example(x: Array) -> None:
    """Require one example, not rows."""
    if x.ndim != 1:
        raise InputError(f"An update takes one example, but x has shape {x.shape}. For rows, use fit.")


def check_several_units(weights: ArrayLike) -> None:
    """Require a stack of at least two perceptrons."""
    if jnp.shape(weights)[:-1] in ((), (1,)):
        raise InputError("classify needs one unit for each class. For a single unit, use predict or fire.")


def validate_class_count(labels: Any, class_count: int | None) -> int:
    """Return `class_count`, or infer it from concrete labels, which must be class indices."""
    if is_traced(labels):
        if class_count is None:
            raise InputError("The number of classes cannot be inferred from traced labels. Pass classes=.")
        return class_count
    labels = np.asarray(labels)
    if labels.ndim != 1 or not labels.size or labels.dtype.kind not in "biuf":
        raise InputError("labels must be a list of class indices, one for each row, counted from 0.")
    if class_count is None:
        class_count = int(np.max(labels, where=np.isfinite(labels), initial=0)) + 1
    invalid = labels[~((labels >= 0) & (labels < class_count) & (labels == np.trunc(labels)))]
    if invalid.size:
        raise InputError(f"Label {invalid[0]} is not a class. Use integers from 0 to {class_count - 1}.")
    return class_count


def check_input_index(index: int, input_count: int) -> None:
    """Require the index of one of a gate's inputs."""
    check_integer("inputs", input_count, 1)
    if index not in range(input_count):
        raise InputError(f"There is no input {index!r} among {input_count}. Use 0 to {input_count - 1}.")


def check_truth_table_size(input_count: int) -> None:
    """Require a truth table that fits in memory."""
    check_integer("inputs", input_count, 1)
    if input_count > MAX_TRUTH_TABLE_INPUTS:
        raise InputError(
            f"A truth table takes at most {MAX_TRUTH_TABLE_INPUTS} inputs, not {input_count}. "
            "Build the function from all_of, any_of and negate."
        )


def validate_truth_table(table: Any) -> int:
    """Return the number of inputs of a table that has a Boolean entry, or row, for each corner."""
    row_count = table.shape[0] if table.ndim in (1, 2) and table.size else 0
    if row_count < 2 or row_count.bit_count() != 1:
        raise InputError(f"The table has shape {table.shape}. Pass 2, 4, 8, … entries: one for each corner.")
    check_binary_labels(table, "a truth table has no other values")
    return row_count.bit_length() - 1


def check_threshold_network(net: Any) -> None:
    """Require a network whose every layer is Boolean."""
    if any(name not in ("sign", "step") for name in getattr(net, "activations", [None])):
        raise InputError(
            "Only perceptrons, and networks of 'sign' or 'step' layers, are true or false. "
            "Pass each of them as a separate argument."
        )


def check_same_input_size(nets: Sequence[Any]) -> None:
    """Require one or more networks that can share their inputs."""
    if len(input_sizes := sorted({net.input_size for net in nets})) != 1:
        raise InputError(f"Pass one or more parts with the same number of inputs; these have {input_sizes}.")
