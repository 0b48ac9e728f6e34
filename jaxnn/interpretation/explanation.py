"""`explain`: weight images and attribution for picture models, permutation importance for other models."""

import math
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxnn.core.network import Committee, Network
from jaxnn.core.perceptron import Perceptron
from jaxnn.data.encoding.encoders import PixelEncoder
from jaxnn.data.pictures.decoding import PICTURE_SUFFIXES, is_file_or_image
from jaxnn.data.pictures.normalization import FRAME_SHAPE, FRAME_SIZE
from jaxnn.errors import InputError
from jaxnn.interpretation.attribution import Decision, attribute_prediction, get_output_names
from jaxnn.interpretation.first_layer import compute_direct_weights
from jaxnn.interpretation.importance import Importance, compute_permutation_importance
from jaxnn.models.model import Model, as_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The result of `explain`.

    Attributes:
        model: The explained model.
        weights: For a picture model, the weights of each first-layer neuron as an image.
        picture: The given picture, as the network's input.
        decision: The attribution of the prediction for `picture`; None if it is blank.
        importance: For a model of rows, the permutation importance of each column.
        notes: Messages about how the inputs were read.
    """

    model: Model
    weights: np.ndarray | None = None
    picture: np.ndarray | None = None
    decision: Decision | None = None
    importance: Importance | None = None
    notes: tuple[str, ...] = ()

    @property
    def blank(self) -> bool:
        """Whether the given picture is blank."""
        return self.picture is not None and self.decision is None

    def figures(self) -> dict[str, Figure]:
        """Plot the fields that are present.

        Returns:
            Figures by file stem.
        """
        from jaxnn import plots

        if self.importance is not None:
            return {"columns": plots.column_importance(*self.importance)}
        assert self.weights is not None
        is_single_layer = all(len(net.layers) == 1 for net in self.model.networks)
        labels = get_output_names(self.model) * len(self.model.networks) if is_single_layer else None
        figures = {"weights": plots.weight_images(self.weights, labels)}
        if self.picture is None:
            return figures
        if self.decision is None:
            return figures | {"decision": plots.blank_picture(self.picture)}
        fields = {name: value for name, value in self.decision._asdict().items() if name != "bias"}
        return figures | {"decision": plots.decision(self.picture, **fields)}

    def __repr__(self) -> str:
        return f"Explanation({self.model})"


def explain(
    model: Model | Network | Committee | Perceptron, inputs: Any = None, **read_options: Any
) -> Explanation:
    """Explain a picture model by its weights and one prediction, or another model by column importance.

    >>> from jaxnn.core.perceptron import from_threshold
    >>> explain(from_threshold([0, 5], 0)).importance.columns["input 1"]
    0.0

    Args:
        model: The model. A network with 784 inputs and no encoding is treated as an MNIST model, unless
            `inputs` holds several rows.
        inputs: One picture, or rows, in any form that `Model.predict` accepts. Without rows, importance is
            measured on synthetic ones.
        **read_options: Overrides for reading a table file, as in `Model.predict`.

    Returns:
        An `Explanation`.

    Raises:
        InputError: `model` is not a model, `inputs` does not match it, or `inputs` holds several pictures.
    """
    model = as_model(model)
    if model.encoding is None and model.input_size == FRAME_SIZE**2:
        model = replace(model, encoding=_choose_bare_network_encoder(inputs))
    if not isinstance(model.encoding, PixelEncoder):
        importance, notes = compute_permutation_importance(model, inputs, **read_options)
        return Explanation(model, importance=importance, notes=notes)

    shape = model.encoding.shape
    weights = np.concatenate([compute_direct_weights(net) for net in model.networks]).reshape(-1, *shape)
    if inputs is None:
        return Explanation(model, weights)
    x, blank_mask, notes = model.encode(inputs, **read_options)
    if len(x) != 1:
        raise InputError(f"inputs must be one picture, but it holds {len(x):,}.")
    picture = x[0].reshape(shape)
    return Explanation(
        model, weights, picture, None if blank_mask[0] else attribute_prediction(model, picture), notes=notes
    )


def _choose_bare_network_encoder(inputs: Any) -> PixelEncoder | None:
    """Return the encoder for a network of 784 inputs that has none; None if `inputs` are rows."""
    if isinstance(inputs, str | PathLike) and Path(inputs).suffix.lower() not in PICTURE_SUFFIXES:
        return None
    shape: tuple[int, ...] = () if is_file_or_image(inputs) else np.shape(inputs)
    if shape[1:] == (FRAME_SIZE**2,) and math.prod(shape) > FRAME_SIZE**2:
        return None
    # An array of the network's size is not normalized, so that the prediction is that of `jaxnn.apply`.
    return PixelEncoder(FRAME_SHAPE, math.prod(shape) != FRAME_SIZE**2)
