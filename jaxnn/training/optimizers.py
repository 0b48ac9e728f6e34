"""From a run's settings to its learning rate and its Optax optimizer."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxnn._utils.tracing import depends_on_argument
from jaxnn.core.network import Network
from jaxnn.errors import InputError
from jaxnn.training.settings import BUILTIN_OPTIMIZERS, SCHEDULE_STEPS, SCHEDULES, Settings


def compute_schedule_factor(settings: Settings, step_number: Array, time: Array) -> Any:
    """Compute the factor on the learning rate. A named schedule spans the run; a function gets `step_number`."""
    if settings.schedule is None:
        return 1
    if not isinstance(settings.schedule, str):
        factor = settings.schedule(step_number)
    elif settings.steps is None:
        factor = SCHEDULES[settings.schedule](SCHEDULE_STEPS * time / settings.epochs)
    else:
        factor = SCHEDULES[settings.schedule](SCHEDULE_STEPS * (step_number / settings.steps))
    return jnp.asarray(factor, settings.learning_rate.dtype)


def build_optimizer(settings: Settings, learning_rate: Any) -> Any:
    """Build the Optax optimizer, if any. This happens inside the trace, so that its numbers can be swept."""
    if not callable(settings.optimizer):
        return settings.optimizer and optax.with_extra_args_support(settings.optimizer)
    options: dict[str, Any] = dict(settings.options)
    signature = inspect.signature(settings.optimizer)
    if settings.momentum is not None:
        options["b1" if "b1" in signature.parameters else "momentum"] = settings.momentum
    if settings.weight_decay is not None and "weight_decay" in signature.parameters:
        # The step decays the weights itself, and AdamW's own default would be applied on top.
        options.setdefault("weight_decay", 0.0)
    try:
        signature.bind(learning_rate, **options)
    except TypeError as error:
        name = getattr(settings.optimizer, "__name__", settings.optimizer)
        raise InputError(f"optimizer={name} does not take these settings: {error}.") from None
    return optax.with_extra_args_support(settings.optimizer(learning_rate, **options))


def compute_updates(
    settings: Settings, factor: Any, grads: Network, optimizer_state: Any, net: Network, **extra_args: Any
) -> tuple[Network, Any]:
    """Run the optimizer at `factor` times the learning rate; return its updates and its next state."""

    def run_optimizer(learning_rate: Any) -> tuple[Network, Any]:
        return build_optimizer(settings, learning_rate).update(grads, optimizer_state, net, **extra_args)

    is_known_to_follow = settings.schedule is None or settings.optimizer in BUILTIN_OPTIMIZERS
    if is_known_to_follow or depends_on_argument(run_optimizer, settings.learning_rate):
        return run_optimizer(settings.learning_rate * factor)
    # `inject_hyperparams` and `rprop` store the initial rate in their state, so the schedule scales their output.
    updates, next_state = run_optimizer(settings.learning_rate)
    return jax.tree.map(lambda update: factor * update, updates), next_state
