"""The settings of a training run, parsed and validated once at the public boundary."""

import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxnn._utils.tracing import is_traced
from jaxnn.core.costs import COSTS, quadratic
from jaxnn.core.metrics import METRICS
from jaxnn.core.network import Network
from jaxnn.core.updates import sgd_step
from jaxnn.core.validation import check_integer
from jaxnn.errors import InputError
from jaxnn.training.augmentation import Distortion
from jaxnn.training.layerwise_adam import layerwise_adam

type Scalar = Array | np.ndarray
"""A zero-dimensional array, which `jit` and `vmap` trace; in a stack of members, one value for each."""

type Probe = Callable[[Network], Any]

DEFAULT_EPOCHS, MAX_EPOCHS = 30, 10**7

SCHEDULE_STEPS = 1000
SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "cosine": optax.cosine_decay_schedule(1.0, SCHEDULE_STEPS),
    "one_cycle": optax.warmup_cosine_decay_schedule(0.04, 1.0, SCHEDULE_STEPS // 5, SCHEDULE_STEPS),
}
"""Factors on the learning rate, over a run that is rescaled to `SCHEDULE_STEPS` steps."""

OPTIMIZERS: dict[str, Callable[..., Any] | None] = {
    "sgd": None,
    **{name: getattr(optax, name) for name in ("adam", "adamw", "adagrad", "lion", "nadam", "rmsprop")},
    "layerwise_adam": layerwise_adam,
}

BUILTIN_OPTIMIZERS = (optax.sgd, *OPTIMIZERS.values())
"""The values that `optimizer` has without a user's function. `momentum` alone selects `optax.sgd`."""

NAMED_VALUES: dict[str, Mapping[str, Any]] = {
    "cost": COSTS,
    "metric": {**METRICS, "cost": "cost"},
    "optimizer": OPTIMIZERS,
    "schedule": {"constant": None} | {name: name for name in SCHEDULES},
}
"""For each setting that takes names, the value of each name."""


def _declare_static(default: Any = None) -> Any:
    return field(default=default, metadata={"static": True})


def _declare_scalar(default: Any = None) -> Any:
    return field(default=default)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `start`, `fit` and `sweep`.

    Scalars are pytree leaves, so a new value needs no compilation. A setting that is None costs nothing.

    Attributes:
        learning_rate: A number, or an Optax schedule. The default depends on the network and the optimizer.
        epochs: The number of passes over the training rows.
        steps: A budget of update steps, in place of `epochs`.
        weight_decay: λ: each step multiplies the weights by 1 − ηλ.
        momentum: The optimizer's `momentum`, or its `b1`.
        dropout: The probability of zeroing each hidden activation.
        patience: Stop after this many epochs without a better score, and keep the best epoch's network.
        seed: Selects the batch order, the dropout masks, the sampled rows and the label noise.
        label_noise: The probability that a training row's label is replaced by another class.
        options: Further numbers for the optimizer's factory.
        batch_size: The number of rows in each step.
        cost: The loss function: "quadratic", "cross_entropy", or a function of (net, x, y).
        metric: The score on the validation rows: a metric's name, "cost", or a function of (net, x, y).
        optimizer: A name, an Optax factory, or a built Optax optimizer.
        schedule: "constant", "cosine", "one_cycle", or a function of the step number.
        update: A function of (net, grads, learning_rate), in place of `sgd_step`.
        step: A function of (state, batch), in place of `plain_step`.
        distort: Data augmentation: True, a `Distortion`, or a function of (key, x).
        bfloat16: Whether to train in mixed precision.
        train_size: Train on a random subset of this many rows.
        bootstrap: Whether to train on rows sampled with replacement.
        probes: Named functions of the network, whose values are recorded during training.
        probe_every: The number of epochs between evaluations of the probes; by default 1.
        validate_every: The number of epochs between validations; by default 1. The last epoch is validated too.
        strategy: The name of the implementation that computes each epoch; by default, the fastest.
    """

    learning_rate: Scalar = _declare_scalar()
    epochs: Scalar = _declare_scalar(DEFAULT_EPOCHS)
    steps: Scalar | None = None
    weight_decay: Scalar | None = None
    momentum: Scalar | None = None
    dropout: Scalar | None = None
    patience: Scalar | None = None
    seed: Scalar = _declare_scalar(0)
    label_noise: Scalar | None = None
    options: Mapping[str, Scalar] = field(default_factory=dict)

    batch_size: int = _declare_static(10)
    cost: Callable[..., Array] = _declare_static(quadratic)
    metric: Callable[..., Array] | str | None = _declare_static()
    optimizer: Callable[..., optax.GradientTransformation] | optax.GradientTransformation | None = (
        _declare_static()
    )
    schedule: Callable[[Array], Array] | str | None = _declare_static()
    update: Callable[[Network, Network, Array], Network] = _declare_static(sgd_step)
    step: Callable[..., Any] | None = _declare_static()
    distort: Callable[[Array, Array], Array] | None = _declare_static()
    bfloat16: bool = _declare_static(False)
    train_size: int | None = _declare_static()
    bootstrap: bool = _declare_static(False)
    probes: tuple[tuple[str, Probe], ...] | None = _declare_static()
    probe_every: int | None = _declare_static()
    validate_every: int | None = _declare_static()
    strategy: str | None = _declare_static()


SETTING_NAMES = tuple(each.name for each in fields(Settings))
_STATIC_INTEGERS = ("batch_size", "train_size", "probe_every", "validate_every")


class NumberRule(NamedTuple):
    """The type of a numeric setting, a test of its value, and the test in words."""

    kind: type
    is_valid: Callable[[Any], Any]
    description: str


_NONNEGATIVE = NumberRule(float, lambda n: (n >= 0) & (n < 3e38), "a finite number, not below 0")
_FRACTION = NumberRule(float, lambda n: (n >= 0) & (n < 1), "at least 0 and below 1")
_OPTION = NumberRule(float, np.isfinite, "a finite number (bind other options with functools.partial)")


def _make_integer_rule(low: int, high: int = 2**31 - 1) -> NumberRule:
    return NumberRule(
        int, lambda n: (n >= low) & (n <= high) & (n % 1 == 0), f"an integer from {low} to {high:,}"
    )


NUMERIC_SETTINGS: dict[str, NumberRule] = {
    "learning_rate": _NONNEGATIVE,
    "weight_decay": _NONNEGATIVE,
    "momentum": _FRACTION,
    "dropout": _FRACTION,
    "label_noise": NumberRule(float, lambda n: (n >= 0) & (n <= 1), "from 0 to 1"),
    "epochs": _make_integer_rule(1, MAX_EPOCHS),
    "steps": _make_integer_rule(1, 10**9),
    "patience": _make_integer_rule(1),
    "seed": _make_integer_rule(0),
}


def parse_settings(net: Network, arguments: Mapping[str, Any]) -> Settings:
    """Validate keyword arguments, resolve names to functions, and convert numbers to arrays."""
    check_setting_names(arguments, SETTING_NAMES)
    settings = Settings(
        **_resolve_shorthands({k: value for k, value in arguments.items() if value is not None})
    )
    _check_types(settings)
    _check_conflicts(net, settings)
    if settings.learning_rate is None:
        settings = replace(settings, learning_rate=_get_default_learning_rate(net, settings))
    values = {name: parse_number(name, getattr(settings, name), net.dtype) for name in NUMERIC_SETTINGS}
    values |= {
        name: int(count) for name in _STATIC_INTEGERS if (count := getattr(settings, name)) is not None
    }
    options = {name: parse_number(name, value, net.dtype) for name, value in settings.options.items()}
    return replace(settings, **values, options=options)


def check_setting_names(names: Collection[str], known_names: Collection[str]) -> None:
    """Reject a misspelled setting, and suggest the closest name."""
    for name in names:
        if name not in known_names:
            closest = difflib.get_close_matches(name, known_names, n=1)
            hint = (
                f"Did you mean {closest[0]!r}?" if closest else f"The settings are {', '.join(known_names)}."
            )
            raise InputError(f"There is no setting {name!r}. {hint}")


def parse_number(name: str, value: Any, parameter_dtype: Any) -> Any:
    """Validate a numeric setting, and convert it to a scalar array whose dtype does not depend on the literal."""
    if value is None:
        return None
    rule = NUMERIC_SETTINGS.get(name, _OPTION)
    dtype = np.int32 if rule.kind is int else get_accumulation_dtype(parameter_dtype)
    if isinstance(value, jax.Array) and is_traced(value):
        return jax.lax.convert_element_type(value, dtype)
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "iuf" or not rule.is_valid(number.item()):
        raise InputError(f"{name} must be {rule.description}, not {value!r}.")
    return number.astype(dtype)


def get_accumulation_dtype(parameter_dtype: Any) -> np.dtype:
    """The dtype of settings, updates and metrics: at least float32, since 0.999 is 1 in bfloat16."""
    return jnp.promote_types(parameter_dtype, jnp.float32)


def _resolve_shorthands(values: dict[str, Any]) -> dict[str, Any]:
    for name, choices in NAMED_VALUES.items():
        if isinstance(value := values.get(name), str):
            if (key := value.lower().replace("-", "_")) not in choices:
                raise InputError(f"Unknown {name} {value!r}. Choose from {', '.join(choices)}.")
            values[name] = choices[key]
    if isinstance(values.get("distort"), bool):
        values["distort"] = Distortion() if values["distort"] else None
    if isinstance(values.get("probes"), Mapping):
        values["probes"] = tuple(values["probes"].items()) or None
    if callable(values.get("learning_rate")):
        if values.get("schedule") is not None:
            raise InputError("learning_rate is already a schedule. Pass a number, or schedule='constant'.")
        values["schedule"] = values.pop("learning_rate")
    if "momentum" in values and values.get("optimizer") is None:
        values["optimizer"] = optax.sgd
    if "steps" in values:
        if "epochs" in values:
            raise InputError("steps is a budget in place of epochs. Pass one of them, not both.")
        values["epochs"] = None
    return values


def _check_types(settings: Settings) -> None:
    for name in _STATIC_INTEGERS:
        if (count := getattr(settings, name)) is not None:
            check_integer(name, count, 1)
    for name in (*NAMED_VALUES, "update", "step", "distort"):
        value = getattr(settings, name)
        is_name = name in NAMED_VALUES and isinstance(value, str)
        if not (value is None or is_name or callable(value) or (name == "optimizer" and _is_built(value))):
            choices = f" or one of {', '.join(NAMED_VALUES[name])}" if name in NAMED_VALUES else ""
            raise InputError(f"{name} must be a function{choices}, not {value!r}.")
    for name in ("bfloat16", "bootstrap"):
        if not isinstance(flag := getattr(settings, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {flag!r}.")
    if not isinstance(settings.options, Mapping):
        raise InputError(f"options must be a dict, such as {{'b2': 0.99}}, not {settings.options!r}.")
    if not isinstance(settings.strategy, str | None):
        raise InputError(f"strategy must be a name, such as 'reference', not {settings.strategy!r}.")
    if not isinstance(settings.probes, tuple | None) or not all(map(_is_named_probe, settings.probes or ())):
        raise InputError(
            f"probes must be a dict from names to functions of the network, not {settings.probes!r}."
        )


def _is_named_probe(pair: Any) -> bool:
    return isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) and callable(pair[1])


def _is_built(optimizer: Any) -> bool:
    return not callable(optimizer) and hasattr(optimizer, "init") and hasattr(optimizer, "update")


def _check_conflicts(net: Network, settings: Settings) -> None:
    if net.output_activation in ("sign", "step") and settings.cost is quadratic and settings.step is None:
        raise InputError(
            f"output={net.output_activation!r} has zero gradient and cannot be trained. "
            "Use output='sigmoid' or jaxnn.perceptron.fit."
        )
    if settings.optimizer is not None and settings.update is not sgd_step:
        raise InputError("Pass update or optimizer (momentum implies one), not both.")
    if settings.options and not callable(settings.optimizer):
        raise InputError("options are passed to an optimizer's factory, such as optimizer=optax.adam.")
    if settings.probe_every and not settings.probes:
        raise InputError("probe_every has no effect without probes. Pass probes={name: function}.")
    numbers = (settings.learning_rate, settings.momentum, settings.weight_decay, settings.schedule)
    if _is_built(settings.optimizer) and any(number is not None for number in numbers):
        raise InputError(
            "optimizer is already built, with its own learning rate. To set learning_rate, schedule, momentum "
            "or weight_decay, pass its factory: optimizer=optax.adam, not optax.adam(...)."
        )


def _get_default_learning_rate(net: Network, settings: Settings) -> Any:
    if callable(settings.schedule):
        return 1.0  # as in Optax, the schedule's values are then the rates themselves
    if settings.optimizer not in (None, optax.sgd):
        return 1e-3
    if set(net.activations) == {"sigmoid"}:
        # The usual momentum, 0.9, makes steps ten times as long.
        return (3.0 if settings.cost is quadratic else 0.5) / (1 if settings.momentum is None else 10)
    return 0.01
