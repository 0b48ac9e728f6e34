"""The state of a run: one pytree that holds everything needed to resume it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxnn.core.network import Network
from jaxnn.errors import InputError
from jaxnn.training.keys import derive_run_key, get_key_data
from jaxnn.training.optimizers import build_optimizer
from jaxnn.training.settings import Settings, parse_settings


class TrainingCounters(NamedTuple):
    """The key data of the batch order, and the numbers of epochs and steps taken."""

    key: Array
    epoch: Array
    steps: Array


class BestEpoch(NamedTuple):
    """The best epoch so far. Its network is kept only for early stopping."""

    epoch: Array
    score: Array
    cost: Array
    network: Network | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class State:
    """A run between two epochs. In a stack of members, every leaf has a leading member axis.

    Attributes:
        counters: The random key, and the numbers of epochs and steps taken.
        settings: The validated settings.
        network: The latest network.
        optimizer_state: The Optax optimizer's state, if there is one.
        best: The best epoch so far.
        initial_norm: The norm of the initial parameters, against which divergence is detected.
        diverged_at: The epoch in which the run diverged, counted from 1; 0 if it has not.
        stopped_at: The epoch after which early stopping ended the run; 0 if it has not.
    """

    counters: TrainingCounters
    settings: Settings
    network: Network
    optimizer_state: Any
    best: BestEpoch
    initial_norm: Array
    diverged_at: Array
    stopped_at: Array

    @property
    def running(self) -> Array:
        """Whether further epochs still change the network."""
        has_budget = self.settings.steps is None or self.counters.steps < self.settings.steps
        return (self.diverged_at == 0) & (self.stopped_at == 0) & has_budget

    @property
    def result(self) -> Network:
        """The network to keep: the best one under early stopping, else the latest."""
        return self.best.network or self.network


def start(key: Array, net: Network, **settings: Any) -> State:
    """Create the state before the first epoch, for `epoch`.

    Args:
        key: A random key, which drives the batch order, dropout and augmentation.
        net: The initial network.
        **settings: Fields of `Settings`, except `probes`.

    Returns:
        The state.

    Raises:
        InputError: If a setting is invalid, or a named schedule has neither `epochs` nor `steps`.
    """
    state = create_state(key, net, settings)
    if isinstance(state.settings.schedule, str) and all(settings.get(n) is None for n in ("epochs", "steps")):
        raise InputError("A named schedule ends at a rate of 0. Pass epochs, the length of the whole run.")
    if state.settings.probes:
        raise InputError(
            "probes apply to fit and sweep. Between calls of epoch, evaluate them on state.network."
        )
    return state


def create_state(key: Array, net: Network, arguments: dict[str, Any]) -> State:
    """Validate a caller's key, network and keyword arguments, and initialize the state."""
    if not isinstance(net, Network):
        raise InputError(f"Expected a key and then a network from jaxnn.init, not {type(net).__name__}.")
    settings = parse_settings(net, arguments)
    with jax.debug_infs(False):  # the best score starts at −∞
        state = initialize_state(get_key_data(key), replace(net, layers=tuple(net.layers)), settings)
    return replace(state, settings=settings)  # under `jit`, the given numbers stay concrete


def initialize_state(key_data: Array, net: Network, settings: Settings) -> State:
    """Create one member's state from validated settings."""
    # Outside `_build_state`, the key's derivation is compiled once for all networks and settings.
    return _build_state(derive_run_key(key_data, settings.seed), net, settings)


def compute_parameter_norm(net: Network, dtype: Any) -> Array:
    """Compute the norm of all parameters as one vector, which compiles faster than a sum for each array."""
    leaves = jax.tree.leaves(jax.lax.stop_gradient(net))
    vector = jnp.concatenate([leaf.ravel() for leaf in leaves], dtype=dtype)
    return jnp.sqrt(vector @ vector)


@jax.jit
def _build_state(run_key: Array, net: Network, settings: Settings) -> State:
    dtype = settings.learning_rate.dtype
    zero, infinity, parameters = jnp.int32(0), jnp.full((), jnp.inf, dtype), optax.tree.cast(net, dtype)
    optimizer = build_optimizer(settings, settings.learning_rate)
    return State(
        counters=TrainingCounters(run_key, epoch=zero, steps=zero),
        settings=settings,
        network=net,
        optimizer_state=optimizer and optimizer.init(parameters),
        best=BestEpoch(zero, -infinity, infinity, None if settings.patience is None else net),
        initial_norm=compute_parameter_norm(net, dtype),
        diverged_at=zero,
        stopped_at=zero,
    )
