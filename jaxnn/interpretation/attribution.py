"""Attribution of one picture's prediction to hidden neurons or pixels."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jaxnn.core.network import Network, apply, compute_logits
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler
from jaxnn.interpretation.first_layer import compute_layer_inputs, get_source_indices
from jaxnn.models.model import Model


class Decision(NamedTuple):
    """The attribution of one prediction. The pre-activation of output `winner` is Σ `pushes` + `bias`.

    A committee's neurons are concatenated, and their contributions sum to the mean pre-activation.

    Attributes:
        answer: The prediction.
        outputs: The network's outputs; for regression, in the target's units.
        labels: The name of each output.
        winner: The index of the largest output, or of the class that a decision threshold predicts.
        hidden: The last hidden layer's activations; empty without a hidden layer.
        pushes: Each of those neurons' contribution: its activation times its weight to output `winner`.
        patterns: The gradient of each of those neurons' pre-activation with respect to the input.
        pixel_pushes: Each pixel's contribution for a network without a hidden layer, otherwise None.
        bias: The bias of output `winner`.
    """

    answer: Any
    outputs: np.ndarray
    labels: tuple[Any, ...]
    winner: int
    hidden: np.ndarray
    pushes: np.ndarray
    patterns: np.ndarray
    pixel_pushes: np.ndarray | None
    bias: float


def attribute_prediction(model: Model, picture: np.ndarray) -> Decision:
    """Split the largest output's pre-activation into contributions. `picture` is the encoded input."""
    x, labels = picture.ravel(), get_output_names(model)
    outputs = model.outputs(x[None])
    prediction = model.decode(outputs).values[0]
    is_thresholded = model.threshold is not None and len(labels) == 2
    output_index = labels.index(prediction) if is_thresholded else int(outputs.argmax())
    scale = 1 / len(model.networks)
    if isinstance(model.targets, TargetScaler):
        outputs = model.targets.decode(outputs)
    elif model.targets is None:
        prediction = output_index if len(labels) > 1 else outputs[0, 0]
    elif len(labels) == 1 and prediction == model.targets.labels[0]:
        # A single output scores the second class, so negate it to attribute the first class.
        scale, labels = -scale, model.targets.labels[:1]
        outputs = (0 if model.output_activation in ("sign", "tanh") else 1) - outputs

    activations, contributions, patterns = [np.empty(0)], [np.empty(0)], [np.empty((0, len(x)), np.float32)]
    pixel_contributions, total_bias = [], 0.0
    for net in model.networks:
        weights, bias = (scale * np.asarray(parameter)[output_index] for parameter in net.layers[-1])
        total_bias += float(bias)
        if len(net.layers) == 1:
            pixel_contributions.append(
                np.bincount(get_source_indices(net), weights * compute_layer_inputs(net, x))
            )
            continue
        hidden, jacobian = map(np.asarray, _evaluate_last_hidden_layer(net, x))
        activations.append(hidden)
        contributions.append(weights * hidden)
        patterns.append(jacobian)
    return Decision(
        answer=prediction.tolist() if hasattr(prediction, "tolist") else prediction,
        outputs=outputs.ravel(),
        labels=labels,
        winner=output_index,
        hidden=np.concatenate(activations),
        pushes=np.concatenate(contributions),
        patterns=np.concatenate(patterns).reshape(-1, *picture.shape),
        pixel_pushes=np.sum(pixel_contributions, axis=0).reshape(picture.shape)
        if pixel_contributions
        else None,
        bias=total_bias,
    )


def get_output_names(model: Model) -> tuple[Any, ...]:
    """Return a name for each output: its class, its target, or its index."""
    output_size = model.output_size
    if isinstance(model.targets, LabelEncoder):
        return model.targets.labels[-output_size:]
    if model.targets is None:
        return tuple(range(output_size))
    if output_size == 1:
        return (model.target_name,)
    return tuple(f"{model.target_name} {index + 1}" for index in range(output_size))


@jax.jit
def _evaluate_last_hidden_layer(net: Network, x: Array) -> tuple[Array, Array]:
    """Return the layer's activations, and the Jacobian of its pre-activations with respect to `x`."""
    hidden_layers = Network(net.layers[:-1], net.activations[:-1], net.embedding)
    return apply(hidden_layers, x), jax.jacrev(compute_logits, argnums=1)(hidden_layers, x)
