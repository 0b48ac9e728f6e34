"""What a recipe chooses for one member."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RecipeConfig:
    """Settings named as in `sweep`, and `pocket` for the perceptron. None leaves a setting at its default."""

    activation: str | None = None
    output: str | None = None
    cost: str | None = None
    optimizer: str | None = None
    schedule: str | None = None
    hidden: tuple[int, ...] | None = None
    embedding: Any = None
    weights: str | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    epochs: int | None = None
    weight_decay: float | None = None
    options: Mapping[str, float] | None = None
    distort: Callable[..., Any] | None = None
    class_weight: str | None = None
    patience: int | None = None
    pocket: bool | None = None

    def to_settings(self) -> dict[str, Any]:
        """Return the settings that are not None, as keyword arguments."""
        return drop_unset(vars(self))


def drop_unset(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` without the entries whose value is None."""
    return {name: value for name, value in settings.items() if value is not None}


def omit_class_weight(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a member's own settings: `class_weight` belongs to the data of the whole sweep."""
    return {name: value for name, value in settings.items() if name != "class_weight"}
