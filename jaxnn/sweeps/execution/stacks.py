"""A stack of members on the devices: initialized, restored, copied back and measured as a whole."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from jaxnn._utils.devices import SHARDED, constrain_to_shards, gather_arrays, get_mesh, shard_arrays
from jaxnn.core.embedding import Embedding
from jaxnn.core.initializers import sample_parameters
from jaxnn.core.metrics import pair_classes, r2
from jaxnn.core.network import Layer, Network, apply, compute_logits
from jaxnn.core.parameters import flatten_parameters, unflatten_parameters
from jaxnn.strategies.mapping import map_members
from jaxnn.strategies.selection import jit_with_fast_compilation
from jaxnn.sweeps.grid.config import Architecture
from jaxnn.sweeps.results.outcomes import PARAMETER_KEY, STATE_PREFIX, Arrays, count_trained_epochs
from jaxnn.training.data import TrainingData, is_regression
from jaxnn.training.settings import Settings
from jaxnn.training.state import State, initialize_state
from jaxnn.training.weighting import compute_weighted_cost


def get_member_mesh() -> Mesh | None:
    """Return the mesh over which a stack is sharded, or None on one device."""
    return get_mesh() if jax.device_count() > 1 else None


@partial(jit_with_fast_compilation, static_argnames=("architecture", "sizes"))
def initialize_stack(
    key_data: Any,
    settings: Settings,
    scales: Any,
    networks: Any,
    embedding: Embedding | None,
    architecture: Architecture,
    sizes: tuple[int, ...],
) -> State:
    """Create every member's state, from its row of `networks`, or else from its seed and its scale."""

    def initialize_member(settings: Settings, scale: Array | None, net: Network | None) -> State:
        if net is None:
            parameters = sample_parameters(
                jax.random.key(settings.seed), sizes, architecture.initializer, scale
            )
            net = Network(tuple(map(Layer._make, parameters)), architecture.activations, embedding)
        return initialize_state(key_data, net, settings)

    return constrain_to_shards(jax.vmap(initialize_member)(settings, scales, networks))


def export_stack(stack: State, includes_state: bool) -> Arrays:
    """Copy a stack's networks and final epochs to the host, and optionally all that further training needs."""
    arrays = flatten_parameters(stack.result, PARAMETER_KEY)
    arrays |= {
        "best_epoch": stack.best.epoch,
        "diverged_at": stack.diverged_at,
        "stopped_at": stack.stopped_at,
    }
    for name, leaf in _name_leaves(_strip_state(stack)).items() if includes_state else ():
        arrays[name] = jax.random.key_data(leaf) if _is_key(leaf) else leaf
    # NumPy cannot read bfloat16 from a file, and float32 holds it exactly.
    return {
        name: a.astype(np.float32) if a.dtype == jnp.bfloat16 else a
        for name, a in gather_arrays(arrays).items()
    }


def can_restore(template: State, arrays: Arrays) -> bool:
    """Return whether `arrays` hold a state of this structure, which another release of Optax may change."""
    return {name for name in arrays if name.startswith(STATE_PREFIX)} == _name_leaves(
        _strip_state(template)
    ).keys()


def restore_stack(
    template: State, settings: Settings, arrays: Arrays, rows: np.ndarray, batch_count: int
) -> State:
    """Invert `export_stack` for these `rows`. `template` gives the structure, and `settings` the numbers."""
    stripped = _strip_state(template)
    expected, epochs = _name_leaves(stripped), np.full(len(rows), count_trained_epochs(arrays), np.int32)
    stored = [
        arrays[name][rows].astype(np.uint32 if _is_key(leaf) else leaf.dtype)
        for name, leaf in expected.items()
    ]
    stored, settings, epochs, steps = shard_arrays((stored, settings, epochs, epochs * batch_count), SHARDED)
    leaves = [
        jax.random.wrap_key_data(array, dtype=leaf.dtype) if _is_key(leaf) else array
        for array, leaf in zip(stored, expected.values(), strict=True)
    ]
    stack = jax.tree.unflatten(jax.tree.structure(stripped), leaves)
    result = restore_networks(arrays, rows, template.network.activations)
    return replace(
        stack,
        settings=settings,
        counters=stack.counters._replace(epoch=epochs, steps=steps),
        network=stack.network or result,
        best=stack.best._replace(network=stack.network and result),
    )


def restore_networks(arrays: Arrays, rows: np.ndarray, activations: tuple[Any, ...]) -> Network:
    """Copy the resulting networks of these `rows` to the devices, as one stack."""
    networks = unflatten_parameters(arrays, PARAMETER_KEY, activations)
    return shard_arrays(jax.tree.map(lambda leaf: leaf[rows], networks), SHARDED)


@partial(jit_with_fast_compilation, static_argnames=("group_size", "is_sequential", "cost"))
def measure_stack(
    networks: Network, data: TrainingData, group_size: int, is_sequential: bool, cost: Any
) -> dict[str, Array]:
    """Compute each member's inputs to the diagnostics, or else its `cost`. `data` may have a group axis."""

    def measure_member(net: Network, data: TrainingData) -> dict[str, Array]:
        x, y, weights, *_ = data.gather_rows()
        if cost:
            return {
                "cost": compute_weighted_cost(
                    cost, net, x, y, None if weights is None else weights / weights.mean()
                )
            }
        if is_regression(net, data):
            return {"r2": r2(net, x, y)}
        # Softmax keeps the order of its inputs, and takes as long as the layers of a small network.
        outputs = compute_logits(net, x) if net.output_activation == "softmax" else apply(net, x)
        actual, predicted = pair_classes(outputs, y, net.output_activation)
        # A confusion matrix for each member would grow with the square of the number of classes.
        zeros = jnp.zeros(max(net.output_size, 2), jnp.int32)
        hits = zeros.at[actual].add((actual == predicted).astype(jnp.int32))
        return {"hits": hits, "examples": zeros.at[actual].add(1), "answers": zeros.at[predicted].add(1)}

    return map_members(measure_member, networks, data, group_size, is_sequential)


def _strip_state(stack: State) -> State:
    """Drop what is known without it: the settings, the epoch and step counters, and the resulting network."""
    omitted: Any = None
    return replace(
        stack,
        settings=omitted,
        counters=stack.counters._replace(epoch=omitted, steps=omitted),
        network=stack.network if stack.best.network else omitted,
        best=stack.best._replace(network=None),
    )


def _name_leaves(stack: State) -> dict[str, Any]:
    return {
        STATE_PREFIX + jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(stack)
    }


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
