"""`sweep`: many networks in one call."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Array

from jaxnn._utils.files import PathLike
from jaxnn.core.metrics import METRICS, r2
from jaxnn.errors import InputError
from jaxnn.sweeps.execution.chunks import check_memory
from jaxnn.sweeps.execution.data import Split, SweepData, prepare_sweep_data
from jaxnn.sweeps.execution.folds import iterate_splits, parse_folds
from jaxnn.sweeps.execution.progress import ProgressCallback
from jaxnn.sweeps.grid.config import MEMBER_SETTING_NAMES
from jaxnn.sweeps.grid.expansion import Grid, expand_grid
from jaxnn.sweeps.population import init_population
from jaxnn.sweeps.results.frames import RESERVED_NAMES, get_tag_columns
from jaxnn.sweeps.results.sweep_result import SweepResult
from jaxnn.sweeps.schedulers import run_grid, run_halving
from jaxnn.sweeps.storage.store import SweepStore, open_store
from jaxnn.training.data import ClassWeight, Data, TrainingData, parse_training_data
from jaxnn.training.keys import get_key_data

MAX_CLASSES = 10_000


def sweep(
    key: Array,
    data: Data,
    *,
    validation: Data | None = None,
    seeds: int | Iterable[int] | None = None,
    members: Iterable[Mapping[str, Any]] | None = None,
    folds: Any = None,
    halving: int | None = None,
    outputs: int | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    out: PathLike | SweepStore | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> SweepResult:
    """Train a network for every combination of the settings, the listed `members` and the seeds.

    >>> import jax
    >>> x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    >>> result = sweep(jax.random.key(0), (x, y), hidden=[1, 8], seeds=4, epochs=2000)
    >>> result.best.settings["hidden"]
    (8,)

    Args:
        key: A random key, as for `fit`.
        data: (x, y) or (x, y, weights).
        validation: Rows in the same form, on which members are ranked.
        seeds: A count, for the seeds from 0, or a list of seeds.
        members: A dict of settings for each entry, crossed with the axes and seeds that it does not set.
        folds: In place of `validation`, a number of stratified folds, a scikit-learn splitter, or pairs of
            training and validation row indices.
        halving: Prune by successive halving: keep the best 1 / `halving` of the settings at each rung.
        outputs: The number of outputs; by default, one for each class or for each column of the targets.
        sample_weight: A weight for each training row.
        class_weight: "balanced", or a list or dict of class weights.
        out: A directory for checkpoints and results. What it holds is not trained again.
        progress: A function that receives each `Progress`.
        **settings: The fields of `Settings`; `hidden`, `activation`, `output`, `weights`, `init_scale` and
            `embedding` for `init`, or a starting `network`; and `tags`. A list is an axis.

    Returns:
        A member for each combination, in order.

    Raises:
        InputError: If the data or a setting is invalid, the sweep does not fit in memory, or `out` holds
            another sweep or a damaged file.
        TrainingError: If `out` cannot be written.
    """
    grid = expand_grid(settings, members, seeds)
    prepared = prepare_sweep(
        key, data, grid, validation, folds, outputs, sample_weight, class_weight, is_stored=out is not None
    )
    return run_sweep(*prepared, halving, out, progress)


def prepare_sweep(
    key: Array,
    data: Data,
    grid: Grid,
    validation: Data | None,
    folds: Any,
    outputs: int | None,
    sample_weight: Any,
    class_weight: ClassWeight,
    is_stored: bool,
) -> tuple[SweepData, Grid]:
    """Validate the data arguments of `sweep` against `grid`. Return the data, and the grid of all folds."""
    training = parse_training_data(data)
    split = Split(training, None if validation is None else parse_training_data(validation, "validation"))
    output_size = infer_output_size(split, grid, class_weight) if outputs is None else outputs
    splits: Iterable[Split] = [split._replace(sample_weight=sample_weight)]
    if folds is not None:
        if validation is not None:
            raise InputError("Each fold holds out its own rows. Pass `folds` or `validation`, not both.")
        fold_rows = parse_folds(folds, training, np.asarray(get_key_data(key)))
        grid, splits = (
            grid.repeat_over_folds(len(fold_rows)),
            iterate_splits(training, sample_weight, fold_rows),
        )
    return prepare_sweep_data(key, splits, grid.configs, output_size, class_weight, is_stored), grid


def run_sweep(
    data: SweepData,
    grid: Grid,
    halving: int | None = None,
    out: PathLike | SweepStore | None = None,
    progress: ProgressCallback | None = None,
) -> SweepResult:
    """Check that a grid can be held and ranked, and train it."""
    check_grid(data, grid, keeps_state=halving is not None)
    with open_store(out) as store:
        population = init_population(data, grid, store)
        return (
            run_grid(population, progress) if halving is None else run_halving(population, halving, progress)
        )


def check_grid(data: SweepData, grid: Grid, keeps_state: bool = False) -> None:
    """Reject a grid whose members cannot be ranked, shown in one table, or held in memory."""
    variants, is_validated = grid.table.variants, data.groups[0].validation is not None
    if len({variant["metric"] for variant in variants}) > 1:
        raise InputError("Members are ranked against each other, so they need one metric. Pass just one.")
    if (not is_validated or variants[0]["metric"] == "cost") and len({each["cost"] for each in variants}) > 1:
        raise InputError(
            "Different cost functions are on different scales, so cost cannot rank them. "
            "Rank by another metric, on validation rows."
        )
    if not is_validated and callable(grid.configs[0].settings.metric):
        raise InputError("`metric` ranks members on validation rows. Pass validation=(x, y), or omit it.")
    tags, probes = get_tag_columns(grid.table), {name for each in variants for name in each["probes"] or ()}
    taken = {*RESERVED_NAMES, *MEMBER_SETTING_NAMES}
    # A history frame shows only those settings that are axes.
    shown = {
        *RESERVED_NAMES,
        *tags,
        "hidden",
        "learning_rate",
        "seed",
        *(grid.table.list_varying_names() if probes else ()),
    }
    if clashes := sorted(taken & tags.keys() | shown & probes):
        raise InputError(f"{clashes[0]!r} is already a column of the results. Rename that tag or probe.")
    check_memory(data, grid, keeps_state)


def infer_output_size(split: Split, grid: Grid, class_weight: ClassWeight = None) -> int:
    """Return one output for each class, or for each column of the targets.

    Integers are class labels, unless they are −1 and +1, or every output is linear and nothing asks for classes.
    """
    y = split.training.y
    if y.ndim == 2:
        return y.shape[1]
    has_classes = class_weight is not None or any(
        config.architecture.activations[-1] != "linear"
        or config.settings.label_noise is not None
        or (config.settings.metric in METRICS.values() and config.settings.metric is not r2)
        for config in grid.configs
    )
    parts: list[TrainingData] = [part for part in (split.training, split.validation) if part is not None]
    if y.dtype.kind not in "biu" or not has_classes:
        return 1
    labels = np.concatenate([np.ravel(np.asarray(part.y)) for part in parts]).astype(np.int64)
    if np.isin(labels, (-1, 1)).all() and labels.min() < 0:
        return 1
    if (largest := int(labels.max())) >= MAX_CLASSES:
        raise InputError(
            f"Label {largest} would need more than {MAX_CLASSES:,} outputs. "
            "Number the classes from 0, or pass output='linear' for regression."
        )
    return max(largest + 1, 2)
