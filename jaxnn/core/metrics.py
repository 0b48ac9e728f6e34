"""Metrics: functions of (network, inputs, targets) for which higher is better."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import vmap
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jaxnn._utils.class_metrics import compute_mean_recall
from jaxnn.core.activations import Activation
from jaxnn.core.costs import average_rows, encode_targets
from jaxnn.core.network import Committee, Network, apply
from jaxnn.core.validation import validate_class_targets, validate_row_mask


def decode_classes(
    outputs: Float[Array, "*rows outputs"], activation: Activation, targets: Array | None = None
) -> Int[Array, "*rows"]:
    """Return the index of the largest output. A single output gives class 1 above a threshold, else 0.

    The threshold is midway between the labels: 0 for sign and tanh or if `targets` holds −1, else 0.5.
    """
    if outputs.shape[-1] > 1:
        return outputs.argmax(axis=-1)
    threshold: ArrayLike = 0 if activation in ("sign", "tanh") else 0.5
    if targets is not None and activation not in ("sigmoid", "step", "relu"):
        threshold = jnp.where((targets < 0).any(), 0, threshold)
    return (outputs[..., 0] > threshold).astype(int)


def pair_classes(
    outputs: Float[Array, "*rows outputs"], y: ArrayLike, activation: Activation
) -> tuple[Array, Array]:
    """Return each row's true class and its predicted class."""
    targets = encode_targets(outputs, y)
    return decode_classes(targets, activation, targets), decode_classes(outputs, activation, targets)


def compute_accuracy(
    outputs: Float[Array, "*rows outputs"], y: ArrayLike, activation: Activation, weights: ArrayLike | None
) -> Float[Array, ""]:
    """Compute the weighted accuracy of outputs that are already computed."""
    is_correct = jnp.equal(*pair_classes(outputs, y, activation))
    return average_rows(is_correct.astype(jnp.promote_types(outputs.dtype, jnp.float32)), weights)


def classify(net: Network | Committee, x: ArrayLike) -> Int[Array, "*rows"]:
    """Predict class indices.

    Args:
        net: A network or a committee.
        x: One example, or rows of examples.

    Returns:
        The index of each example's largest output. A single output gives 1 above 0.5 (above 0 for tanh and
        sign), else 0.
    """
    return decode_classes(apply(net, x), net.output_activation)


def accuracy(
    net: Network | Committee, x: ArrayLike, y: ArrayLike, where: ArrayLike | None = None
) -> Float[Array, ""]:
    """Compute the fraction of examples that get the correct class.

    Args:
        net: A network or a committee.
        x: Rows of inputs.
        y: Integer labels, or rows of targets. For a single output, 0 and 1, or −1 and +1.
        where: A boolean mask of the rows to score; by default, all. The others need valid targets too.

    Returns:
        The accuracy, from 0 to 1.

    Raises:
        InputError: If `y` does not denote classes of these outputs, or `where` is invalid.
    """
    outputs = apply(net, x)
    mask = validate_row_mask(where, outputs)
    fraction = compute_accuracy(outputs, y, net.output_activation, mask)
    return _require_classes(net, y, fraction if mask is None else fraction / mask.mean(dtype=fraction.dtype))


def confusion(
    net: Network | Committee, x: ArrayLike, y: ArrayLike, where: ArrayLike | None = None
) -> Int[Array, "classes classes"]:
    """Compute the confusion matrix.

    Args:
        net: A network or a committee.
        x: Rows of inputs.
        y: Integer labels, or rows of targets. For a single output, 0 and 1, or −1 and +1.
        where: A boolean mask of the rows to score; by default, all. The others need valid targets too.

    Returns:
        The number of examples of each true class (rows) that get each class (columns).

    Raises:
        InputError: If `y` does not denote classes of these outputs, or `where` is invalid.
    """
    are_classes = validate_class_targets(y, net.output_size, net.output_activation)
    outputs = apply(net, x)
    mask = validate_row_mask(where, outputs)
    is_counted = jnp.asarray(are_classes if mask is None else mask & are_classes, int)
    counts = jnp.zeros((max(net.output_size, 2),) * 2, int)
    return counts.at[pair_classes(outputs, y, net.output_activation)].add(is_counted)


def balanced_accuracy(
    net: Network | Committee, x: ArrayLike, y: ArrayLike, where: ArrayLike | None = None
) -> Float[Array, ""]:
    """Compute the mean recall of the classes that occur, so that a rare class counts as much as a common one.

    Args:
        net: A network or a committee.
        x: Rows of inputs.
        y: Integer labels, or rows of targets. For a single output, 0 and 1, or −1 and +1.
        where: A boolean mask of the rows to score; by default, all. The others need valid targets too.

    Returns:
        The balanced accuracy, from 0 to 1.

    Raises:
        InputError: If `y` does not denote classes of these outputs, or `where` is invalid.
    """
    counts = confusion(net, x, y, where)
    return compute_mean_recall(jnp.diag(counts), counts.sum(axis=1))


def f1(
    net: Network | Committee, x: ArrayLike, y: ArrayLike, where: ArrayLike | None = None
) -> Float[Array, ""]:
    """Compute the harmonic mean of precision and recall.

    Args:
        net: A network or a committee.
        x: Rows of inputs.
        y: Integer labels, or rows of targets. For a single output, 0 and 1, or −1 and +1.
        where: A boolean mask of the rows to score; by default, all. The others need valid targets too.

    Returns:
        For two classes, the F1 score of the second. For more, the mean over those that occur or are predicted.

    Raises:
        InputError: If `y` does not denote classes of these outputs, or `where` is invalid.
    """
    counts = confusion(net, x, y, where)
    totals = counts.sum(axis=0) + counts.sum(axis=1)
    scores = 2 * jnp.diag(counts) / jnp.maximum(totals, 1)
    score = scores[1] if len(counts) == 2 else jnp.mean(scores, where=totals > 0)
    return jnp.where(counts.any(), score, jnp.nan)


def roc_auc(
    net: Network | Committee, x: ArrayLike, y: ArrayLike, where: ArrayLike | None = None
) -> Float[Array, ""]:
    """Compute the area under the ROC curve of each class against the rest.

    Args:
        net: A network or a committee.
        x: Rows of inputs.
        y: Integer labels, or rows of targets. For a single output, 0 and 1, or −1 and +1.
        where: A boolean mask of the rows to score; by default, all. The others need valid targets too.

    Returns:
        The mean area over the classes that occur.

    Raises:
        InputError: If `y` does not denote classes of these outputs, or `where` is invalid.
    """

    def compute_area(scores: Array, is_in_class: Array) -> Array:
        is_positive, is_negative = is_in_class & is_scored, ~is_in_class & is_scored
        negatives = jnp.sort(jnp.where(is_negative, scores, jnp.inf))
        # A tie counts as half: the mean of the number of negatives below, and of those not above.
        ranks = (
            jnp.searchsorted(negatives, scores, "left") + jnp.searchsorted(negatives, scores, "right")
        ) / 2
        return jnp.mean(ranks, where=is_positive) / jnp.sum(is_negative)

    outputs = apply(net, x)
    is_scored = True if where is None else validate_row_mask(where, outputs)
    areas = vmap(compute_area, in_axes=1)(outputs, encode_targets(outputs, y) > 0.5)
    return _require_classes(net, y, jnp.nanmean(areas))


def r2(
    net: Network | Committee, x: ArrayLike, y: ArrayLike, where: ArrayLike | None = None
) -> Float[Array, ""]:
    """Compute the fraction of variance explained: R² = 1 − Σ‖y − ŷ‖² / Σ‖y − ȳ‖².

    Args:
        net: A network or a committee.
        x: Rows of inputs.
        y: Rows of targets.
        where: A boolean mask of the rows to score; by default, all. The others need valid targets too.

    Returns:
        R², pooled over the outputs.

    Raises:
        InputError: If `y` does not match the outputs, or `where` is invalid.
    """
    outputs = apply(net, x)
    targets, row_mask = encode_targets(outputs, y), validate_row_mask(where, outputs)
    mask = None if row_mask is None else row_mask[..., None]
    return 1 - jnp.mean((targets - outputs) ** 2, where=mask) / jnp.mean(jnp.var(targets, axis=0, where=mask))


def _require_classes(net: Network | Committee, y: ArrayLike, score: Array) -> Array:
    """Return `score`, or NaN if traced targets are not classes; concrete ones raise."""
    are_classes = validate_class_targets(y, net.output_size, net.output_activation)
    return score if isinstance(are_classes, bool) else jnp.where(are_classes, score, jnp.nan)


METRICS: dict[str, Callable[..., Array]] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "f1": f1,
    "roc_auc": roc_auc,
    "r2": r2,
}
