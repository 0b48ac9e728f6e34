"""Model files: one safetensors file, with the model's description as JSON in its metadata."""

import hashlib
import json
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors

from jaxnn._utils.files import (
    PathLike,
    check_format_version,
    check_writable,
    expand_path,
    format_json,
    serialize_arrays,
    write_atomically,
)
from jaxnn.core.activations import ACTIVATIONS
from jaxnn.core.embedding import WAVE_COUNT, Embedding
from jaxnn.core.network import Committee, Network
from jaxnn.core.parameters import flatten_parameters, unflatten_parameters
from jaxnn.core.perceptron import Perceptron
from jaxnn.data.encoding.encoders import encoder_from_json
from jaxnn.data.encoding.targets import LabelEncoder, TargetScaler, targets_from_json
from jaxnn.errors import InputError
from jaxnn.models.fingerprints import SplitFingerprints
from jaxnn.models.intervals import Residuals
from jaxnn.models.model import Model, as_model

FORMAT_VERSION = 3
_FINGERPRINT_KEYS = tuple(f"fingerprints.{name}" for name in SplitFingerprints._fields)
_RESIDUAL_KEYS = tuple(f"residuals.{name}" for name in Residuals._fields)
# The bits of any normal float32, read as an integer, have at least this magnitude.
_MIN_REINTERPRETED_MAGNITUDE = 2**23


def save(model: Model | Network | Committee | Perceptron, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a model file atomically.

    Args:
        model: A model, or a bare network, committee or perceptron.
        path: The file to write.
        overwrite: Whether to replace an existing file, which keeps its permissions.

    Raises:
        InputError: `path` exists or is not writable, or `model` is inconsistent or has a custom activation.
        OSError: The write failed. An existing file is then unchanged.
    """
    model = as_model(model)
    path = check_writable(path, overwrite)
    check_consistency(model, "saved")
    description = {
        "version": FORMAT_VERSION,
        "activations": [net.activations for net in model.members.networks],
        "members": model.members.indices,
        "committee": isinstance(model.network, Committee),
        "encoding": model.encoding and model.encoding.to_json(),
        "targets": model.targets and model.targets.to_json(),
        "target_name": model.target_name,
        "settings": model.settings,
        "threshold": model.threshold,
    }
    tensors = dict(zip(_FINGERPRINT_KEYS, model.fingerprints, strict=True)) if model.fingerprints else {}
    tensors |= dict(zip(_RESIDUAL_KEYS, model.residuals, strict=True)) if model.residuals else {}
    for index, net in enumerate(model.members.networks):
        tensors |= flatten_parameters(net, _get_key_format(index))
    description["checksum"] = _compute_checksum(description, tensors)
    write_atomically(path, serialize_arrays(tensors, {"jaxnn": format_json(description)}))


def load(path: PathLike) -> Model:
    """Read a model file of any format version up to the current one.

    Args:
        path: A file that `save`, `train` or `search` wrote.

    Returns:
        The model, with parameters in their stored dtype. What was saved bare is its `network`.

    Raises:
        InputError: The file is missing, unreadable, truncated, damaged, foreign or from a later release.
    """
    path = expand_path(path)
    try:
        description, tensors = _read_file(path)
        model = _build_model(description, tensors)
        _check_structure(model)
        _check_integrity(description, tensors)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no model file at {path}. Check the path.") from error
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror or error}.") from error
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is truncated, or is not a model file ({error}).") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or train again.") from error
    return model


def check_consistency(model: Model, action: str) -> None:
    """Raise `InputError`, saying that `model` cannot be `action`, if a file could not represent it."""
    for net in model.networks:
        check_activations_serializable(net.activations)
    try:
        _check_structure(model)
    except ValueError as error:
        raise InputError(f"This model cannot be {action}: {error}.") from error


def check_activations_serializable(activations: tuple[Any, ...]) -> None:
    """Raise `InputError` if an activation is a function rather than a name."""
    for activation in filter(callable, activations):
        raise InputError(
            f"The activation {getattr(activation, '__name__', activation)} is a function, and a model file "
            f"holds no code. Use one of the names {', '.join(ACTIVATIONS)}."
        )


def _get_key_format(network_index: int) -> str:
    return f"{network_index}.{{layer}}.{{name}}"


def _read_file(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    path.open("rb").close()  # safetensors reports every failure to open a file as a missing file.
    with safetensors.safe_open(path, "numpy") as file:
        description = json.loads((file.metadata() or {}).get("jaxnn", "null"))
        if description is None:
            raise InputError(f"{path} holds tensors, but is not a jaxnn model.")
        check_format_version(path, description["version"], FORMAT_VERSION)
        return description, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def _build_model(description: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> Model:
    def to_device(array: np.ndarray) -> Any:
        # JAX would round a 64-bit array to 32 bits unless jax_enable_x64 is set.
        return jax.device_put(array) if jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype else array

    networks = tuple(
        jax.tree.map(to_device, unflatten_parameters(tensors, _get_key_format(index), activations))
        for index, activations in enumerate(description["activations"])
    )
    networks = tuple(networks[index] for index in description.get("members", range(len(networks))))
    has_fingerprints = _FINGERPRINT_KEYS[0] in tensors
    return Model(
        Committee(networks) if description["committee"] else networks[0],
        description["encoding"] and encoder_from_json(description["encoding"]),
        description["targets"] and targets_from_json(description["targets"]),
        str(description["target_name"]),
        dict(description["settings"]),
        SplitFingerprints._make(tensors[key] for key in _FINGERPRINT_KEYS) if has_fingerprints else None,
        description.get("threshold"),
        Residuals._make(tensors[key] for key in _RESIDUAL_KEYS) if _RESIDUAL_KEYS[0] in tensors else None,
    )


def _compute_checksum(description: Mapping[str, Any], tensors: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(format_json({k: v for k, v in description.items() if k != "checksum"}).encode())
    for name in sorted(tensors):
        array = np.asarray(tensors[name])
        digest.update(format_json([name, array.dtype.name, array.shape]).encode() + array.tobytes())
    return digest.hexdigest()


def _check_integrity(description: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> None:
    if description["version"] != 1 or "checksum" in description:
        if description.get("checksum") != _compute_checksum(description, tensors):
            raise ValueError("its checksum does not match its content")
        return
    # Version 1 has no checksum, but a float tensor whose dtype was altered is evident from its values.
    for name, array in tensors.items():
        if array.dtype.kind in "iu" and np.abs(array, dtype=float).max() >= _MIN_REINTERPRETED_MAGNITUDE:
            raise ValueError(f"tensor {name} has dtype {array.dtype}, but holds floating-point data")


def _check_structure(model: Model) -> None:
    for net in model.networks:
        if net.embedding:
            _check_embedding_structure(net.embedding, net.layer_sizes[0])
    if len({(net.input_size, net.output_size) for net in model.networks}) != 1:
        raise ValueError("its networks differ in input_size or output_size")
    for net in model.networks:
        expected_shapes = [((fan_out, fan_in), (fan_out,)) for fan_in, fan_out in pairwise(net.layer_sizes)]
        if [(layer.weights.shape, layer.bias.shape) for layer in net.layers] != expected_shapes:
            raise ValueError("the shapes of its layers are inconsistent")
        if not set(net.activations) <= set(ACTIVATIONS):
            raise ValueError("an activation is unknown")
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(net)):
            raise ValueError("its weights are not finite")
    if model.encoding and model.encoding.width != model.input_size:
        raise ValueError(f"its encoding does not match input_size={model.input_size}")
    is_binary = isinstance(model.targets, LabelEncoder) and (model.targets.width, model.output_size) == (2, 1)
    if model.targets and model.targets.width != model.output_size and not is_binary:
        raise ValueError(f"its targets do not match output_size={model.output_size}")
    if model.threshold is not None and not (
        model.has_probabilities and len(model.labels or ()) == 2 and 0 <= model.threshold <= 1
    ):
        raise ValueError("a threshold must be from 0 to 1, and needs two classes with probabilities")
    if model.residuals:
        ranks, values = model.residuals
        if not isinstance(model.targets, TargetScaler) or values.shape != (*ranks.shape, model.output_size):
            raise ValueError("its residuals do not match its targets")
        if not (ranks.size and (np.diff(ranks, prepend=0) > 0).all() and (values >= 0).all()):
            raise ValueError("its residuals need increasing ranks and nonnegative values")


def _check_embedding_structure(embedding: Embedding, layer_input_size: int) -> None:
    column_count, basis_size, _ = embedding.weights.shape
    shapes = len(embedding.columns), embedding.edges.shape, embedding.scale.shape
    if shapes != (column_count, (column_count, basis_size - WAVE_COUNT + 1), (layer_input_size,)):
        raise ValueError("the shapes of its embedding are inconsistent")
    if not all(0 <= column < embedding.input_size for column in embedding.columns):
        raise ValueError("a column of its embedding is not one of its inputs")
    if (np.diff(np.asarray(embedding.edges)) < 0).any():
        raise ValueError("the bin edges of its embedding decrease")
