"""The modern recipe for a bagged committee on a table: embedded networks, sized to the rows and columns.

docs/recipes.md gives the rule and its results.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnn._utils.arrays import round_up_to_bucket
from jaxnn.core.embedding import Embedding, create_embedding, find_numeric_columns
from jaxnn.core.parameters import count_parameters
from jaxnn.recipes.config import RecipeConfig

SMALL_ROW_COUNT = 600
"""Below this, a table trains faster than it compiles, so several settings cost little more than one."""

MIN_ROW_COUNT = 50
"""Below this, a fold has too few rows to choose an epoch, so the networks are plain and keep their last."""

# In the units of `estimate_row_work`: about 20 seconds on two cores, and about 3 for a small table's variants.
_MAX_WORK, _MAX_VARIANT_WORK = 2.5e11, 4e10
_ADAM_OPTIONS = {
    "embedding_rate": 1.2,
    "embedding_decay": 0.024,
    "scale_rate": 48.0,
    "scale_decay": 0.024,
}
# Factors on the settings of a small table. They suit targets that are: noisy; noisy and smooth; exact and smooth.
_SMALL_TABLE_VARIANTS: tuple[dict[str, float], ...] = (
    {"weight_decay": 1.5, "eps": 20, "embedding_rate": 0.3, "embedding_decay": 12},
    {"learning_rate": 0.5, "weight_decay": 3, "eps": 20, "embedding_rate": 0, "scale_rate": 0.1},
    {"weight_decay": 0.05, "embedding_rate": 0, "scale_rate": 0.1},
)
# The standard deviation of the logarithm of the factor by which `mutate_settings` changes each number.
_MUTATION_SPREADS = {"learning_rate": 0.5, "weight_decay": 0.9, "eps": 2.0} | dict.fromkeys(
    ("embedding_rate", "embedding_decay", "scale_rate", "scale_decay"), 1.0
)


def choose_fold_count(row_count: int) -> int:
    """Return an even count, which keeps two cores busy. With many rows, longer runs gain more than more folds."""
    if row_count < SMALL_ROW_COUNT:
        return 6
    return 8 if row_count < 30_000 else 4 if row_count < 200_000 else 2


def embed_table(x: np.ndarray, times: np.ndarray | None) -> Embedding:
    """Create the embedding of a table, which is coarser if there are many numeric columns.

    An embedding levels off beyond the training range, so it omits the columns that follow the rows' `times`.
    """
    columns = find_numeric_columns(x)
    trends = [i for i in columns if times is not None and abs(np.corrcoef(x[:, i], times)[0, 1]) > 0.99]
    if len(columns) > 100:
        return create_embedding(x, 4, feature_count=int(len(columns) <= 1000), excluded=trends)
    return create_embedding(x, 32 if len(x) >= 10_000 and len(columns) <= 16 else 16, excluded=trends)


def configure_members(
    row_count: int, fold_count: int, embedding: Embedding, is_classifier: bool
) -> RecipeConfig:
    """Choose the layer sizes, batch size and epochs of `fold_count` networks on a table of `row_count` rows."""
    is_small, member_rows = row_count < SMALL_ROW_COUNT, math.ceil(row_count * (1 - 1 / fold_count))
    batch_count = math.ceil(member_rows / (64 if is_small else 128 if row_count < 30_000 else 256))
    hidden = (64, 64) if row_count < 30_000 else (128, 64)
    epochs = max((300 if is_small else 1000) / batch_count, 30 * (3000 / max(member_rows, 3000)) ** 0.25)
    epochs *= 1 if is_classifier or is_small else 1.5  # labels are memorized sooner than quantities
    max_epochs = _MAX_WORK / (fold_count * member_rows * estimate_row_work(embedding, hidden))
    epochs = max(round(min(epochs, max_epochs)), 1)
    return RecipeConfig(
        hidden=hidden,
        embedding=embedding,
        weights="zero_output",
        activation="silu",
        optimizer="layerwise_adam",
        learning_rate=0.0375,
        batch_size=round_up_to_bucket(max(math.ceil(member_rows / batch_count), 32), 16),
        epochs=epochs,
        weight_decay=float(f"{17 / math.sqrt(max(epochs * batch_count, 300)):.2g}"),
        # A larger ε keeps Adam from amplifying the small gradients that only memorize labels.
        options=_ADAM_OPTIONS | {"eps": 2e-4 if is_classifier else 1e-5},
    )


def estimate_row_work(embedding: Embedding, hidden: Any) -> float:
    """Estimate the time of training on one row, in multiplications of a layer's forward pass."""
    sizes = embedding.output_size, *np.atleast_1d(hidden).tolist()
    return count_parameters(sizes) + 10 * math.prod(embedding.weights.shape[:2]) + 3000


def list_variants(
    settings: Mapping[str, Any], row_count: int, fold_count: int, fixed: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return the settings to train: `settings`, and others for a small table, which keep the `fixed` ones."""
    if row_count >= SMALL_ROW_COUNT:
        return [dict(settings)]
    trained_rows = (
        settings["steps"] * settings["batch_size"] if "steps" in settings else settings["epochs"] * row_count
    )
    work = fold_count * trained_rows * estimate_row_work(settings["embedding"], settings["hidden"])
    variants = _SMALL_TABLE_VARIANTS[: max(int(_MAX_VARIANT_WORK // work), 1)]
    return [dict(settings), *(_multiply_numbers(settings, factors, fixed) for factors in variants)]


def mutate_settings(
    settings: Mapping[str, Any], random: np.random.Generator, fixed: Mapping[str, Any]
) -> dict[str, Any]:
    """Draw settings near `settings`, which keep the `fixed` ones and share their compiled program."""
    factors = {name: random.lognormal(0, spread) for name, spread in _MUTATION_SPREADS.items()}
    factors["epochs"] = random.choice([1, 1, 2, 3])
    factors["weight_decay"] /= math.sqrt(factors["epochs"])
    return _multiply_numbers(settings, factors, fixed) | {"seed": int(random.integers(2**16))}


def _multiply_numbers(
    settings: Mapping[str, Any], factors: Mapping[str, float], fixed: Mapping[str, Any]
) -> dict[str, Any]:
    def multiply_values(values: Mapping[str, Any]) -> dict[str, Any]:
        return {n: type(values[n])(values[n] * factors[n]) for n in (factors.keys() & values) - fixed.keys()}

    options = settings["options"]
    changed_options = {} if "options" in fixed else multiply_values(options)
    return {**settings, **multiply_values(settings), "options": {**options, **changed_options}}
