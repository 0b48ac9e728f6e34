"""Training one network: all epochs at once, or one at a time."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxnn._utils.tracing import is_inside_transformation, is_traced, unify_varying_axes
from jaxnn.core.network import Network
from jaxnn.errors import InputError
from jaxnn.fitting.host_loop import iterate_epochs
from jaxnn.fitting.traced import scan_epochs
from jaxnn.strategies.mapping import get_member
from jaxnn.training.data import ClassWeight, Data, TrainingData, check_finite_inputs, validate_training_data
from jaxnn.training.history import History, Metrics, attach_probes
from jaxnn.training.sampling import check_settings_against_data, count_epochs
from jaxnn.training.state import State, create_state


def fit(
    key: Array,
    net: Network,
    data: Data,
    *,
    validation: Data | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    **settings: Any,
) -> tuple[Network, History]:
    """Train a network by mini-batch gradient descent: a scan of `epoch` from `start`.

    >>> from jaxnn import accuracy, init
    >>> x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    >>> net = init(jax.random.key(0), (2, 8, 2))
    >>> net, history = fit(jax.random.key(0), net, (x, y), learning_rate=3.0, epochs=2000)
    >>> float(accuracy(net, x, y))
    1.0

    Args:
        key: A random key, which drives the batch order, dropout and augmentation.
        net: The initial network.
        data: (x, y) or (x, y, weights), where y holds integer labels or rows of targets.
        validation: Rows in the same form, scored after each epoch.
        sample_weight: A weight for each training row.
        class_weight: "balanced", or a list or dict of class weights.
        **settings: Fields of `Settings`. Under `jit`, `epochs` and `steps` must be static.

    Returns:
        The trained network (the best epoch's under `patience`), and the history.

    Raises:
        InputError: If the data or a setting is invalid.
        FloatingPointError: If the run diverges under `jax.debug_nans`.
    """
    if is_traced((settings.get("epochs"), settings.get("steps"))):
        raise InputError("epochs and steps set the history's length, so under jit they must be static.")
    state = create_state(key, net, settings)
    if validation is None and callable(state.settings.metric):
        raise InputError("metric scores validation rows. Pass validation=(x, y), or omit metric.")
    training = validate_training_data(net, data, sample_weight, class_weight)
    epoch_count = int(count_epochs(state.settings, training.row_count))
    state, metrics, probes = _run_epochs(state, training, validation, epoch_count, first_epoch=0)
    metrics, probes = jax.device_put((metrics, probes))
    return state.result, attach_probes(
        (*metrics, state.best.epoch, state.diverged_at, state.stopped_at), probes
    )


def epoch(state: State, data: Data, validation: Data | None = None) -> tuple[State, Metrics]:
    """Train on the given rows once. They may differ from call to call, which streams data of any size.

    Args:
        state: The state from `start`, or from the previous call.
        data: (x, y) or (x, y, weights).
        validation: Rows in the same form, scored after the epoch.

    Returns:
        The next state, and the epoch's metrics.

    Raises:
        InputError: If the data does not suit the network.
    """
    if not isinstance(state, State):
        raise InputError(f"Expected a state from jaxnn.start, not {type(state).__name__}.")
    state, metrics, _ = _run_epochs(state, validate_training_data(state.network, data), validation, 1)
    with jax.debug_nans(False):
        return state, jax.device_put(get_member(metrics))


def _run_epochs(
    state: State, data: TrainingData, validation: Any, epoch_count: int, first_epoch: int | None = None
) -> tuple[State, Metrics, dict[str, Any]]:
    validation = (
        None if validation is None else validate_training_data(state.network, validation, name="validation")
    )
    check_settings_against_data(state.network, state.settings, data, validation)
    data, validation = jax.device_put((data, validation))
    should_raise = jax.debug_nans.value
    with jax.debug_nans(False), jax.debug_infs(False):  # a history marks missing values with NaN
        if is_inside_transformation():
            return scan_epochs(*unify_varying_axes((state, data, validation)), epoch_count)
        state, metrics, probes = _run_from_host(state, data, validation, epoch_count, first_epoch)
    if diverged_at := int(state.diverged_at):
        check_finite_inputs(data)
        if should_raise:
            raise FloatingPointError(f"Training diverged at epoch {diverged_at}, and jax_debug_nans is set.")
    return state, metrics, probes


def _run_from_host(
    state: State,
    data: TrainingData,
    validation: TrainingData | None,
    epoch_count: int,
    first_epoch: int | None,
) -> tuple[State, Metrics, dict[str, Any]]:
    """Run the epochs as a stack of one member, and return NumPy records, with NaN after an early end."""
    members, logs = _add_leading_axis(state), []
    for latest, log in iterate_epochs(members, data, validation, epoch_count, first_epoch=first_epoch):
        members = latest
        logs.append(log)
        # Non-finite inputs make the first validation cost non-finite, so scan for them only in that case.
        if (
            len(logs) == 1
            and validation
            and not np.isfinite(np.asarray(log.fetch()[0].validation_cost)[0, 0])
        ):
            check_finite_inputs(validation, "validation")

    def join_records(length: int, *parts: np.ndarray) -> np.ndarray:
        values = np.concatenate(parts, axis=1)[0]
        return np.concatenate(
            [values, np.full((length - len(values), *values.shape[1:]), np.nan, values.dtype)]
        )

    metric_parts, probe_parts = zip(*(log.fetch() for log in logs), strict=True)
    probe_count = epoch_count // (state.settings.probe_every or 1)
    metrics = jax.tree.map(lambda *parts: join_records(epoch_count, *parts), *metric_parts)
    probes = jax.tree.map(lambda *parts: join_records(probe_count, *parts), *probe_parts)
    return _remove_leading_axis(members), metrics, probes


_add_leading_axis = jax.jit(lambda tree: get_member(tree, None))
_remove_leading_axis = jax.jit(lambda tree: get_member(tree, 0))
