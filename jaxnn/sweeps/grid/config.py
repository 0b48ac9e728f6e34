"""One member's typed configuration, parsed from keyword arguments, and its description as plain values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxnn.core import validation
from jaxnn.core.activations import Activation, get_activation_name
from jaxnn.core.embedding import Embedding, check_embedding
from jaxnn.core.initializers import INITIALIZER_NAMES, Initializer
from jaxnn.core.network import Layer, Network
from jaxnn.errors import InputError
from jaxnn.sweeps.grid.identity import describe_setting
from jaxnn.training.optimizers import build_optimizer
from jaxnn.training.settings import (
    NUMERIC_SETTINGS,
    SETTING_NAMES,
    Settings,
    check_setting_names,
    parse_number,
    parse_settings,
)

ARCHITECTURE = {"hidden": (30,), "activation": "sigmoid", "output": "sigmoid", "weights": "scaled"}
MEMBER_SETTING_NAMES = (*ARCHITECTURE, "init_scale", "embedding", "network", *SETTING_NAMES)
LENGTH_NAMES = ("epochs", "steps")
NUMBER_NAMES = ("init_scale", *NUMERIC_SETTINGS)
STACKED_NAMES = frozenset(NUMBER_NAMES) - set(LENGTH_NAMES)
"""The numbers in which the members of one stack may differ, along with the optimizer's options."""
INTEGER_NAMES = frozenset({"fold", *(name for name, rule in NUMERIC_SETTINGS.items() if rule.kind is int)})
OPTION_PREFIX = "options."

_DEFAULT_NAMES = {"optimizer": "sgd", "schedule": "constant"}

type Resolver = Callable[[Mapping[str, Any]], Mapping[str, Any]]
"""Completes one member's settings, as a recipe does. It may not read the values of `STACKED_NAMES`."""


@dataclass(frozen=True)
class Architecture:
    """A network apart from its input and output sizes. `initializer` is None for a starting network."""

    hidden: tuple[int, ...]
    activations: tuple[Activation, ...]
    initializer: Initializer | None

    def create_template(
        self, input_size: int, output_size: int, embedding: Embedding | None = None
    ) -> Network:
        """Return a network whose leaves have a shape and a dtype, and no values."""
        validation.check_output_layer(self.activations[-1], output_size)
        check_embedding(embedding, input_size)
        first_size = embedding.output_size if embedding else input_size
        sizes = validation.validate_sizes((first_size, *self.hidden, output_size))
        shapes = (((n, m), (n,)) for m, n in zip(sizes, sizes[1:], strict=False))
        layers = (
            Layer._make(jax.ShapeDtypeStruct(each, get_float_dtype()) for each in pair) for pair in shapes
        )
        return Network(tuple(layers), self.activations, embedding)


@dataclass(frozen=True, eq=False)
class MemberConfig:
    """The validated configuration of members that differ only in `STACKED_NAMES`.

    Attributes:
        architecture: The shape of their networks.
        network: The starting network, if one was given.
        embedding: The initial embedding: the given one, or the starting network's.
        settings: The training settings, with the first member's numbers.
        variant: The settings as plain values, with None for each number.
        numbers: The first member's numbers, by the name of their column in a `MemberTable`.
        arguments: The keyword arguments from which all of these were parsed.
    """

    architecture: Architecture
    network: Network | None
    embedding: Embedding | None
    settings: Settings
    variant: Mapping[str, Any]
    numbers: Mapping[str, float]
    arguments: Mapping[str, Any]

    @property
    def program_key(self) -> tuple[Any, ...]:
        """Equal for members that can train side by side in one stack."""
        lengths = (self.numbers.get(name) for name in LENGTH_NAMES)
        structure = jax.tree.structure((self.settings, self.embedding))
        embedding = self.variant["embedding"], self.embedding and self.embedding.weights.shape
        return self.architecture, structure, embedding, "init_scale" in self.numbers, *lengths

    def create_template(self, input_size: int, output_size: int) -> Network:
        """Return the shapes of these members' networks."""
        return self.architecture.create_template(input_size, output_size, self.embedding)


def parse_member_config(
    given: Mapping[str, Any], resolve: Resolver | None, descriptions: dict[int, Any]
) -> MemberConfig:
    """Validate one member's settings. `descriptions` caches the digests of functions, by their id."""

    def describe(value: Any) -> Any:
        if not callable(value) and not isinstance(value, Network | Embedding):
            return describe_setting(value)
        if id(value) not in descriptions:
            descriptions[id(value)] = (
                value,
                describe_setting(value if callable(value) else normalize_parameters(value)),
            )
        return descriptions[id(value)][1]

    check_setting_names(given, MEMBER_SETTING_NAMES)
    arguments = _resolve_arguments(given, resolve)
    network, init_scale = arguments.get("network"), arguments.get("init_scale")
    architecture = _parse_architecture(arguments) if network is None else _get_architecture(network)
    check_embedding(embedding := arguments.get("embedding"))
    template = architecture.create_template(1, 2)
    settings = parse_settings(
        template, {name: arguments[name] for name in SETTING_NAMES if name in arguments}
    )
    build_optimizer(settings, settings.learning_rate)  # rejects unknown options before any training
    validation.check_nonnegative("init_scale", 1 if init_scale is None else init_scale)

    scalars = {name: getattr(settings, name) for name in NUMERIC_SETTINGS} | {"init_scale": init_scale}
    scalars |= {f"{OPTION_PREFIX}{name}": value for name, value in settings.options.items()}
    hidden = arguments.get("hidden", architecture.hidden)
    *hidden_activations, output = map(describe, architecture.activations)
    variant = dict.fromkeys(MEMBER_SETTING_NAMES) | {
        name: describe(getattr(settings, name)) for name in SETTING_NAMES if name not in (*scalars, "probes")
    }
    if len(set(hidden_activations)) > 1:
        variant["activation"] = tuple(hidden_activations)
    else:
        given_activation = get_activation_name(arguments.get("activation", ARCHITECTURE["activation"]))
        variant["activation"] = hidden_activations[0] if hidden_activations else describe(given_activation)
    variant |= {
        "hidden": architecture.hidden if np.ndim(hidden) else int(hidden),
        "output": output,
        "weights": describe(architecture.initializer),
        "embedding": describe(embedding),
        "network": describe(network),
        "options": {},
        "probes": settings.probes and {name: describe(probe) for name, probe in sorted(settings.probes)},
    }
    numbers = {name: describe_setting(value) for name, value in scalars.items() if value is not None}
    network, embedding = map(normalize_parameters, (network, network.embedding if network else embedding))
    return MemberConfig(architecture, network, embedding, settings, variant, numbers, arguments)


def check_number_column(name: str, column: np.ndarray) -> None:
    """Validate the values of one numeric setting. Each must lie in an interval, and some must be integers."""
    fractional = column[column != np.round(column)][:1] if name in INTEGER_NAMES else ()
    for value in map(float, (column.min(), column.max(), *fractional)):
        number = int(value) if value.is_integer() and abs(value) < 2**53 else value
        if name == "init_scale":
            validation.check_nonnegative(name, number)
        else:
            parse_number(name.removeprefix(OPTION_PREFIX), number, get_float_dtype())


def get_float_dtype() -> np.dtype:
    """Return the dtype of new parameters: float32, or float64 under `jax.enable_x64`."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def normalize_hidden(hidden: Any) -> tuple[int, ...]:
    """Return hidden layer sizes as a tuple; one number stands for one layer."""
    return hidden if type(hidden) is tuple else tuple(np.atleast_1d(hidden).tolist())


def name_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return plain settings with the default optimizer and schedule under the names that select them."""
    return {name: _DEFAULT_NAMES.get(name) if value is None else value for name, value in settings.items()}


def format_identity(settings: Mapping[str, Any]) -> str:
    """Return text that is equal for equal settings. Those that are off are omitted, so more can be added."""
    pairs = {**settings, "hidden": normalize_hidden(settings["hidden"])}.items()
    return repr(sorted(pair for pair in pairs if pair[1] is not None and pair[1] is not False))


def _resolve_arguments(given: Mapping[str, Any], resolve: Resolver | None) -> dict[str, Any]:
    """Return the arguments that are set. A None in `given` turns off what `resolve` would add."""
    arguments = {name: value for name, value in given.items() if value is not None}
    excluded = {"class_weight", *(given.keys() - arguments.keys())}
    if "network" in arguments:
        if conflicts := [name for name in (*ARCHITECTURE, "init_scale", "embedding") if name in arguments]:
            raise InputError(f"`network` already determines {conflicts[0]}. Pass one of them, not both.")
        excluded |= ARCHITECTURE.keys()
    resolved = resolve(arguments) if resolve else arguments
    return {name: value for name, value in resolved.items() if value is not None and name not in excluded}


def _parse_architecture(arguments: Mapping[str, Any]) -> Architecture:
    hidden, activation, output, weights = (arguments.get(name, ARCHITECTURE[name]) for name in ARCHITECTURE)
    hidden = validation.validate_sizes((1, *normalize_hidden(hidden), 1))[1:-1]
    validation.check_choice("weights", weights, INITIALIZER_NAMES)
    activations = (get_activation_name(activation),) * len(hidden) + (get_activation_name(output),)
    return Architecture(hidden, activations, weights)


def _get_architecture(network: Any) -> Architecture:
    if not isinstance(network, Network) or any(np.ndim(layer.weights) != 2 for layer in network.layers):
        raise InputError(f"`network` must be one Network, or a list of them, not {type(network).__name__}.")
    return Architecture(network.sizes[1:-1], tuple(network.activations), None)


def normalize_parameters(value: Any) -> Any:
    """Return a network or an embedding as NumPy arrays of the default dtype, the form in which it is identified."""
    if isinstance(value, Network):
        value = Network(tuple(value.layers), tuple(value.activations), value.embedding)
    return jax.tree.map(lambda leaf: np.asarray(leaf, get_float_dtype()), value)
