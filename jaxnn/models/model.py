"""A trained network with its input encoding and labels, which predicts from raw inputs."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxnn._utils.files import expand_path
from jaxnn.core.activations import Activation
from jaxnn.core.metrics import decode_classes
from jaxnn.core.network import Committee, Network
from jaxnn.core.perceptron import Perceptron, as_network
from jaxnn.data.encoding.encoders import Encoder, PixelEncoder, to_numeric_inputs
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler
from jaxnn.data.pictures.inputs import encode_pictures, reshape_picture_batch
from jaxnn.data.schema import InputSchema, ReadOptions
from jaxnn.data.tabular.table import Table
from jaxnn.errors import InputError
from jaxnn.models.fingerprints import SplitFingerprints
from jaxnn.models.forward import compute_mean_outputs
from jaxnn.models.inputs import read_model_inputs
from jaxnn.models.intervals import Residuals, build_interval, select_half_width
from jaxnn.models.members import Members, find_distinct_members


class Prediction(NamedTuple):
    """One prediction for each row or picture, in order.

    Attributes:
        values: Labels, or quantities in the target's units. A blank picture has None.
        probabilities: A column for each of the model's labels, NaN for a blank picture; None unless the
            model is a classifier with sigmoid or softmax outputs.
        notes: What the user should know about the inputs, such as an unseen category.
    """

    values: np.ndarray
    probabilities: np.ndarray | None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A network with its input encoding and its labels.

    Attributes:
        network: The trained network or committee.
        encoding: The input encoder; None passes inputs to the network unchanged.
        targets: The target encoder; None returns the network's outputs unchanged.
        target_name: The name of what is predicted.
        settings: The recipe and settings of training.
        fingerprints: Row hashes by which `evaluate` recognizes the training data, or None.
        threshold: For two classes, the probability of the second above which it is predicted; None
            predicts the most probable class.
        residuals: For regression, the held-out residuals that `predict_interval` uses, or None.
    """

    network: Network | Committee
    encoding: Encoder | None = None
    targets: LabelEncoder | TargetScaler | None = None
    target_name: str = "label"
    settings: Mapping[str, Any] = field(default_factory=dict)
    fingerprints: SplitFingerprints | None = None
    threshold: float | None = None
    residuals: Residuals | None = None

    @property
    def networks(self) -> tuple[Network, ...]:
        """The committee's networks, or the single network."""
        return self.network.networks if isinstance(self.network, Committee) else (self.network,)

    @cached_property
    def members(self) -> Members:
        """The distinct `networks`, and the index among them of each."""
        return find_distinct_members(self.networks)

    @property
    def input_size(self) -> int:
        """The number of network inputs, after encoding."""
        return self.network.input_size

    @property
    def output_size(self) -> int:
        """The number of network outputs."""
        return self.network.output_size

    @property
    def output_activation(self) -> Activation:
        """The last layer's activation."""
        return self.network.output_activation

    @property
    def input_schema(self) -> InputSchema:
        """What a reader must know in order to read this model's inputs."""
        return self.encoding.input_schema if self.encoding else InputSchema(input_size=self.input_size)

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """The classes, in the order of the probabilities; None unless the model is a classifier."""
        return self.targets.labels if isinstance(self.targets, LabelEncoder) else None

    @property
    def has_probabilities(self) -> bool:
        """Whether the model is a classifier with sigmoid or softmax outputs."""
        return self.labels is not None and self.output_activation in ("sigmoid", "softmax")

    def predict(self, inputs: Any, **read_options: Any) -> np.ndarray:
        """Predict labels or quantities, and issue each note as a warning.

        Args:
            inputs: As for `answer`.
            **read_options: As for `answer`.

        Returns:
            A label as it was written in training, or a quantity, for each row.

        Raises:
            InputError: The inputs cannot be read, or do not match the model.
        """
        return _warn_notes(self.answer(inputs, **read_options)).values

    def probabilities(self, inputs: Any, **read_options: Any) -> np.ndarray:
        """Predict class probabilities, and issue each note as a warning.

        Args:
            inputs: As for `answer`.
            **read_options: As for `answer`.

        Returns:
            A row for each example and a column for each of `labels`.

        Raises:
            InputError: The model gives no probabilities, or the inputs do not match it.
        """
        if (probabilities := _warn_notes(self.answer(inputs, **read_options)).probabilities) is None:
            raise InputError("Only a classifier with sigmoid or softmax outputs gives probabilities.")
        return probabilities

    def predict_interval(
        self, inputs: Any, coverage: float = 0.9, **read_options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predict conformal intervals for a regression target, and issue each note as a warning.

        Args:
            inputs: As for `answer`.
            coverage: The fraction of new rows whose target should lie in its interval.
            **read_options: As for `answer`.

        Returns:
            The lower and the upper bounds, each of the shape that `predict` returns.

        Raises:
            InputError: The model has no residuals or too few for `coverage`, or the inputs do not match it.
        """
        half_width = select_half_width(self.residuals, coverage)
        return build_interval(_warn_notes(self.answer(inputs, **read_options)).values, half_width)

    def answer(self, inputs: Any, **read_options: Any) -> Prediction:
        """Predict values and probabilities. A row's result does not depend on the other rows.

        Args:
            inputs: Rows, records, a DataFrame or a table's path; or pictures or their paths.
            **read_options: `encoding`, `delimiter`, `decimal`, `header`, `date_order`, `sheet` and
                `max_year`, as for `load_data`.

        Returns:
            The prediction, with its notes.

        Raises:
            InputError: The inputs cannot be read, or do not match the model.
        """
        x, blank_mask, notes = self.encode(inputs, **read_options)
        values, probabilities, _ = self.decode(self.outputs(x))
        if blank_mask.any():
            values = np.where(blank_mask, None, values.T).T
            if probabilities is not None:
                probabilities = np.where(blank_mask[:, None], np.nan, probabilities)
            notes += (f"Blank pictures get no prediction: {blank_mask.sum()} of {len(blank_mask)}.",)
        return Prediction(values, probabilities, notes)

    def encode(self, inputs: Any, **read_options: Any) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
        """Encode raw inputs.

        Args:
            inputs: As for `answer`.
            **read_options: As for `answer`.

        Returns:
            The network's input rows, a mask of the blank pictures, and notes.
        """
        source = expand_path(inputs) if isinstance(inputs, str | os.PathLike) else inputs
        inputs, read_notes = read_model_inputs(source, self.input_schema, ReadOptions(**read_options))
        if isinstance(self.encoding, PixelEncoder):
            if isinstance(inputs, Table):
                inputs = reshape_picture_batch(to_numeric_inputs(inputs), self.encoding.shape)
            x, blank_mask, notes = encode_pictures(inputs, self.input_schema)
            return x, blank_mask, (*read_notes, *notes)
        x, notes = (
            self.encoding.encode(inputs) if self.encoding else (np.atleast_2d(to_numeric_inputs(inputs)), ())
        )
        return x, np.zeros(len(x), bool), (*read_notes, *notes)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """Apply the network, in the dtype of its parameters.

        Args:
            x: Encoded rows.

        Returns:
            The network's outputs for each row: float64 for float64 parameters, and otherwise float32.
        """
        return compute_mean_outputs(self.members, x)

    def decode(self, outputs: np.ndarray) -> Prediction:
        """Convert network outputs to labels and probabilities, or to quantities.

        Args:
            outputs: The result of `outputs`.

        Returns:
            The prediction, without notes.
        """
        if not isinstance(self.targets, LabelEncoder):
            return Prediction(outputs if self.targets is None else self.targets.decode(outputs), None)
        indices, probabilities = decode_classes(outputs, self.output_activation), None
        if self.has_probabilities:
            scores = np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs
            scores = scores.astype(np.float64) + np.finfo(np.float64).tiny
            probabilities = scores / scores.sum(axis=1, keepdims=True)
            if self.threshold is not None:
                indices = probabilities[:, 1] > self.threshold
        return Prediction(self.targets.decode(indices), probabilities)

    def __repr__(self) -> str:
        summary = f"a committee of {len(self.networks)}" if len(self.networks) > 1 else self.networks[0]
        return f"Model({summary}, predicting {self.target_name!r})"


def as_model(model: Model | Network | Committee | Perceptron) -> Model:
    """Wrap a bare network, committee or perceptron as a `Model`, and raise `InputError` for another type."""
    model = as_network(model) if isinstance(model, Perceptron) else model
    if not isinstance(model, Model | Network | Committee):
        raise InputError(
            f"model must be a Model, network, committee or perceptron, not {type(model).__name__}. "
            "Load a file with jaxnn.load."
        )
    return model if isinstance(model, Model) else Model(model)


def _warn_notes(prediction: Prediction) -> Prediction:
    for note in prediction.notes:
        warnings.warn(note, stacklevel=3)
    return prediction
