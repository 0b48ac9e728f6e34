"""Coercing what users pass as an array, and the sizes to which arrays are padded."""

import sys
from typing import Any

import numpy as np

from jaxnn.errors import InputError

# Above this many values, training takes far longer than compilation, and a padded copy only costs memory.
MAX_PADDED_SIZE = 2**23


def to_array(values: Any, name: str) -> np.ndarray:
    """Convert `values` to a rectangular NumPy array, inferring the dtype of Python objects.

    A DataFrame that mixes booleans with numbers arrives as objects, and leaves as floats.
    """
    try:
        array = np.asarray(values)
        return np.array(array.tolist()) if array.dtype.kind in "OT" else array
    except (TypeError, ValueError) as error:
        raise InputError(f"The rows of {name} differ in length. Pass a dense, rectangular array.") from error


def to_numeric_array(values: Any, name: str) -> Any:
    """Convert `values` to an array of real numbers. None becomes NaN, and a JAX array stays on its device."""
    # Reading data must not import JAX, and another thread may be importing it.
    is_jax_array = isinstance(values, getattr(sys.modules.get("jax"), "Array", ()))
    array = values if is_jax_array else to_array(values, name)
    if np.can_cast(array.dtype, np.float64, "same_kind"):
        return array
    message = (
        f"Expected real numbers in {name}, not {array.dtype} values. jaxnn.train encodes text and labels."
    )
    if array.dtype != object:
        raise InputError(message)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(message) from error


def round_up_to_bucket(count: int, unit: int) -> int:
    """Round up to a multiple of `unit`: any multiple up to eight, and then four for each doubling.

    >>> [round_up_to_bucket(count, 10) for count in (1, 75, 81, 161, 1000)]
    [10, 80, 100, 200, 1120]
    """
    unit_count = -(-count // unit)
    step = 1 << max(unit_count.bit_length() - 3, 0)
    return -(-unit_count // step) * step * unit
