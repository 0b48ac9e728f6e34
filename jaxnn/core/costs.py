"""Costs, or loss functions: functions of (network, inputs, targets) that training minimizes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxnn.core.network import Committee, Network, apply, compute_logits
from jaxnn.core.validation import check_class_labels, check_cross_entropy_outputs


def encode_targets(outputs: Float[Array, "*rows outputs"], y: ArrayLike) -> Float[Array, "*rows outputs"]:
    """Give targets the shape of the outputs, so that nothing broadcasts: labels become one-hot rows."""
    y = jnp.asarray(y)
    if outputs.shape in (y.shape, (*y.shape, 1)):
        return y.reshape(outputs.shape).astype(outputs.dtype)
    check_class_labels(y, outputs.shape)
    return jax.nn.one_hot(y.astype(int), outputs.shape[-1], dtype=outputs.dtype)


def average_rows(values: Float[Array, "*rows"], weights: ArrayLike | None) -> Float[Array, ""]:
    """Compute 1/n Σᵢ wᵢ vᵢ, where each weight is 1 by default."""
    return jnp.mean(values if weights is None else values * jnp.asarray(weights).reshape(values.shape))


def quadratic(
    net: Network | Committee, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None
) -> Float[Array, ""]:
    """Compute the quadratic cost, C = 1/(2n) Σᵢ ‖yᵢ − ŷᵢ‖².

    Args:
        net: A network or a committee.
        x: Rows of inputs.
        y: Integer labels, or rows of targets.
        weights: A factor on each row's cost.

    Returns:
        The cost.
    """
    outputs = apply(net, x)
    return average_rows(jnp.sum((encode_targets(outputs, y) - outputs) ** 2, axis=-1) / 2, weights)


def cross_entropy(
    net: Network, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None
) -> Float[Array, ""]:
    """Compute C = −1/n Σᵢ yᵢ · ln ŷᵢ, plus (1 − yᵢ) · ln(1 − ŷᵢ) for sigmoid outputs, from the logits.

    Args:
        net: A network with sigmoid or softmax outputs.
        x: Rows of inputs.
        y: Integer labels, or rows of targets.
        weights: A factor on each row's cost.

    Returns:
        The cost.

    Raises:
        InputError: If the outputs are not probabilities, or `net` is a committee.
    """
    check_cross_entropy_outputs(net)
    z = compute_logits(net, x)
    if net.output_activation == "sigmoid":
        return average_rows(_compute_binary_cross_entropy(z, encode_targets(z, y)).sum(axis=-1), weights)
    return average_rows(optax.softmax_cross_entropy(z, encode_targets(z, y)), weights)


def _compute_binary_cross_entropy(z: Array, y: Array) -> Array:
    """Compute −y ln σ(z) − (1 − y) ln σ(−z) with one exponential, which is faster than Optax's two."""
    # The cost is the same for (−z, 1 − y), so it is computed where the exponential cannot overflow.
    magnitude, other_share = jnp.where(z >= 0, z, -z), jnp.where(z >= 0, 1 - y, y)
    return other_share * magnitude + jnp.log1p(jnp.exp(-magnitude))


COSTS: dict[str, Callable[..., Array]] = {"quadratic": quadratic, "cross_entropy": cross_entropy}
