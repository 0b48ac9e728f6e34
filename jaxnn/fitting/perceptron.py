"""Fitting perceptrons: validate the arguments, and run the core's loop in the fastest form for the device."""

import jax
import numpy as np
from jaxtyping import ArrayLike

from jaxnn._utils.devices import cast_aligned
from jaxnn._utils.tracing import is_traced
from jaxnn.core.perceptron import Perceptron, Report, run_epochs
from jaxnn.core.pocket import select_pocket_weights
from jaxnn.fitting.perceptron_inputs import (
    check_finite_margin,
    prepare_units,
    select_device,
    validate_examples,
)
from jaxnn.strategies.cpu.perceptron import run_cpu_epochs


def fit(
    x: ArrayLike, y: ArrayLike, epochs: int = 100, *, start: Perceptron | None = None, pocket: bool = False
) -> tuple[Perceptron, Report]:
    """Run the learning rule over the rows in order, until an epoch has no mistake or `epochs` have run.

    The rule is sequential, so it runs on the CPU unless `x` is already on an accelerator.

    Args:
        x: Rows of inputs.
        y: Labels as −1/+1, 0/1 or booleans. A shape of (rows, k) trains k units.
        epochs: The maximum number of passes over the rows.
        start: The initial unit; zero weights by default.
        pocket: Whether to return the weights that classified the most rows correctly, instead of the last.

    Returns:
        The unit, and a report of its mistakes.

    Raises:
        InputError: If the shapes, the labels or `epochs` are invalid, or a score is not finite.

    >>> unit, report = fit(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 0, 0, 1]))
    >>> unit.weights.tolist(), float(unit.threshold), bool(report.converged)
    ([3.0, 2.0], 4.0, True)
    """
    rows, labels = validate_examples(x, y, epochs)
    dtype = jax.dtypes.canonicalize_dtype(np.float64 if rows.dtype == np.float64 else np.float32)
    select_best = select_pocket_weights if pocket else None
    with jax.default_device(select_device(rows)):
        rows = jax.device_put(cast_aligned(rows, dtype))
        unit, signs = prepare_units(rows, labels, start)
        if is_traced((rows, signs, unit)):
            return run_epochs(unit, rows, signs, epochs, select_best)
        is_on_cpu = [device.platform for device in rows.devices()] == ["cpu"]
        unit, report = (run_cpu_epochs if is_on_cpu else run_epochs)(unit, rows, signs, epochs, select_best)
    check_finite_margin(report, rows)
    return unit, report
