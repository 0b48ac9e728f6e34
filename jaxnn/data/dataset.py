"""What every reader returns: raw examples, before any split or encoding."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxnn.data.tasks import Task


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples as they were stored, with the source's own test split if it has one.

    Attributes:
        name: The name of the source.
        inputs: A table, uint8 pictures of shape (n, height, width) or (n, height, width, 3), or numbers of
            shape (n, features).
        targets: Labels as the user wrote them, of shape (n,), or for regression numbers of shape (n,) or
            (n, outputs).
        task: "classification" or "regression".
        test: The source's own test split, or None.
        target_name: The name of the target column.
        notes: What the reader inferred or skipped.
        groups: An integer for each row, or None. Rows with the same one stay on one side of every split.
        times: A number for each row, or None. Splits hold out the rows with the largest.
        weights: The sample weight of each row, or None.
    """

    name: str
    inputs: Any  # np.ndarray | Table; the table readers import this module
    targets: np.ndarray
    task: Task = "classification"
    test: Dataset | None = None
    target_name: str = "label"
    notes: tuple[str, ...] = ()
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: np.ndarray | slice) -> Dataset:
        """Select examples.

        Args:
            rows: Indices, a boolean mask or a slice.

        Returns:
            Those examples, without the test split.
        """
        fields = {name: getattr(self, name) for name in ("inputs", "targets", "groups", "times", "weights")}
        selected = {name: values[rows] for name, values in fields.items() if values is not None}
        return replace(self, test=None, **selected)
