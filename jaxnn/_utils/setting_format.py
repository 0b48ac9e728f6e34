"""Formatting a setting's value as text, for the terminal, figures and CSV reports."""

from collections.abc import Iterable, Mapping
from typing import Any


def format_setting(value: Any, size_separator: str = ",") -> str:
    """Format one value. `size_separator` joins a tuple of layer sizes, and a list is a sweep axis.

    >>> format_setting([(256, 128), ()]), format_setting({"eps": 0.001}), format_setting((30, 10), "x")
    ('256,128 | none', 'eps=0.001', '30x10')
    """
    match value:
        case None:
            return "none"
        case tuple():
            return size_separator.join(map(str, value)) or "none"
        case list():
            return " | ".join(format_setting(item, size_separator) for item in value)
        case Mapping():
            return ", ".join(f"{name}={format_setting(item, size_separator)}" for name, item in value.items())
        case float():
            return f"{value:g}"
    return getattr(value, "__name__", str(value))


def format_settings(
    settings: Mapping[str, Any], names: Iterable[str], separator: str = "; ", size_separator: str = ","
) -> str:
    """Format the settings in `names`, each followed by its value.

    >>> format_settings({"hidden": (30,), "learning_rate": 3.0}, ["hidden", "learning_rate"])
    'hidden 30; learning rate 3'
    """
    return separator.join(
        f"{name.replace('_', ' ')} {format_setting(settings[name], size_separator)}" for name in names
    )


def format_metric_name(name: str) -> str:
    """Format a metric's identifier for display.

    >>> format_metric_name("r2"), format_metric_name("balanced_accuracy")
    ('R²', 'balanced accuracy')
    """
    return {"r2": "R²", "roc_auc": "ROC AUC", "f1": "F1"}.get(name, name.replace("_", " "))
