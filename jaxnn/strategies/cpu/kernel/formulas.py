"""A step's elementwise arithmetic as expressions, traced from the functions that the reference step calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn.core.activations import Activation, get_activation_function
from jaxnn.core.metrics import compute_accuracy
from jaxnn.core.network import Layer, Network, apply
from jaxnn.strategies.cpu.kernel.expressions import Expression, find_frontier
from jaxnn.strategies.cpu.kernel.translation import TranslationError, create_inputs, translate_function
from jaxnn.training.settings import BUILTIN_OPTIMIZERS, Settings
from jaxnn.training.state import State
from jaxnn.training.step import apply_gradients


class Formula(NamedTuple):
    inputs: tuple[Expression, ...]
    outputs: tuple[Expression, ...]


@dataclass(frozen=True)
class ArrayUpdate:
    """The update of each entry of a parameter array, and of the optimizer's arrays of the same shape."""

    gradient: Expression
    before: tuple[Expression, ...]
    after: tuple[Expression, ...]


class UpdateFormula(NamedTuple):
    """An `ArrayUpdate` for each leaf of a network, and the update of the scalars.

    The scalars are the settings' leaves, then the optimizer's own. `factor` is the schedule's.
    """

    arrays: Any
    scalars: Formula
    factor: Expression


class _IdentityLayer(Layer):
    def transform(self, a: Array) -> Array:
        return a


@lru_cache
def trace_elementwise(function: Callable[..., Array], *shapes: jax.ShapeDtypeStruct) -> Formula:
    inputs = create_inputs(shapes)
    return Formula(inputs, (translate_function(function, shapes, inputs),))


def trace_activation(activation: Activation, z: jax.ShapeDtypeStruct) -> Formula:
    """Return an elementwise activation's value and slope. It is not cached, since it may read mutable state."""

    def differentiate(z: Array) -> Any:
        a, slope = jax.jvp(get_activation_function(activation), (z,), (jnp.ones_like(z),))
        if (a.shape, a.dtype) != (z.shape, z.dtype):
            raise TranslationError("an activation that changes the shape or the dtype")
        return a, slope

    inputs = create_inputs((z,))
    return Formula(inputs, translate_function(differentiate, (z,), inputs))


@lru_cache
def trace_cost(cost: Any, activation: str, z: jax.ShapeDtypeStruct, y: jax.ShapeDtypeStruct) -> Formula:
    """From one row's logits and then its label or targets, return its cost, its accuracy, and the gradient."""

    def measure_row(z: Array, y: Array) -> Any:
        unused: Any = jax.ShapeDtypeStruct(2 * z.shape, z.dtype)
        net = Network((_IdentityLayer(unused, unused),), (activation,))
        value, gradient = jax.value_and_grad(cost, argnums=1)(net, z, y)
        return value, compute_accuracy(apply(net, z), y, activation, None), gradient

    logits, targets = create_inputs(([z] * z.size, [y] * y.size))
    inputs = np.array(logits), np.reshape(targets, y.shape)
    value, accuracy, gradient = translate_function(measure_row, (z, y), inputs, is_unrolled=True)
    return Formula((*logits, *targets), (value, accuracy, *gradient))


def trace_update(settings: Settings, net: Network, optimizer_state: Any) -> UpdateFormula:
    """Trace one member's `apply_gradients` on these shapes. Raise `TranslationError` unless it is elementwise."""
    leaves, structure = jax.tree.flatten((settings, net, optimizer_state))
    # A user's optimizer may read mutable state, so it is traced for each compilation, as in the reference.
    is_builtin = settings.optimizer in BUILTIN_OPTIMIZERS
    trace = _trace_builtin_update if is_builtin else _trace_update
    return trace(structure, *(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves))


def split_state(tree: Any) -> tuple[list[Network], list[Any]]:
    """Separate the networks in a pytree, such as an optimizer's moments, from the other leaves."""
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Network))
    networks = [node for node in nodes if isinstance(node, Network)]
    return networks, [node for node in nodes if not isinstance(node, Network)]


def _trace_update(structure: Any, *leaves: Any) -> UpdateFormula:
    state = _, net, _ = structure.unflatten(leaves)
    networks, scalars = split_state(state)
    if any(each != net for each in networks) or any(scalar.shape for scalar in scalars):
        raise TranslationError("an optimizer state that is not made of scalars and copies of the network")
    scalar = jax.ShapeDtypeStruct((), net.dtype)
    shapes = state, net, scalar, scalar
    inputs = before, grads, factor, _ = create_inputs(shapes)
    update_state = partial(_update_state)  # a new object misses JAX's trace cache
    after = translate_function(update_state, shapes, inputs)
    (networks_before, scalars_before), (networks_after, scalars_after) = map(split_state, (before, after))
    copies = (jax.tree.map(lambda *leaves: leaves, *each) for each in (networks_before, networks_after))
    arrays = jax.tree.map(ArrayUpdate, grads, *copies)
    dependencies = [(each.after, {each.gradient, *each.before}) for each in jax.tree.leaves(arrays)]
    for outputs, own_inputs in [(scalars_after, set()), *dependencies]:
        if not own_inputs.union({factor}, scalars_before).issuperset(find_frontier(outputs)):
            raise TranslationError("an update that depends on other arrays or on the cost")
    return UpdateFormula(arrays, Formula(tuple(scalars_before), tuple(scalars_after)), factor)


_trace_builtin_update = lru_cache(_trace_update)


def _update_state(state: tuple[Settings, Network, Any], grads: Network, factor: Array, cost: Array) -> Any:
    settings, network, optimizer_state = state
    scheduled = settings if settings.schedule is None else replace(settings, schedule=lambda _: factor)
    unused: Any = SimpleNamespace(number=None, time=None)
    member = State(unused, scheduled, network, optimizer_state, unused, unused, unused, unused)
    member = apply_gradients(member, grads, unused, value=cost, grad=grads, value_fn=lambda _: cost)
    return settings, member.network, member.optimizer_state
