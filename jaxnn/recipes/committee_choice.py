"""Whether `train` bags a committee. This decides the split, so it imports nothing that is slow to load."""

from collections.abc import Mapping
from typing import Any

SINGLE_NETWORK_SETTINGS = ("network", "train_size", "step", "update", "probes", "strategy")
"""Settings that describe one plain network. With any of them, the default is not a committee."""


def is_bagged(recipe: Any, options: Mapping[str, Any]) -> bool:
    """Return whether the `options` of `train`, of which none is None, give a committee on a table."""
    if "bags" in options:
        return options["bags"] != 1
    is_modern = getattr(recipe, "name", recipe) == "modern"
    return is_modern and options.keys().isdisjoint(SINGLE_NETWORK_SETTINGS)
