"""The data of a sweep: validated once, pooled over folds, and copied to the devices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jaxnn._utils.devices import REPLICATED, SHARDED, constrain_to_shards, shard_arrays
from jaxnn.core.network import Network
from jaxnn.errors import InputError
from jaxnn.sweeps.grid.config import MemberConfig
from jaxnn.sweeps.storage.digests import combine_hashes, hash_leaves
from jaxnn.training.data import ClassWeight, TrainingData, check_finite_inputs, validate_training_data
from jaxnn.training.keys import get_key_data
from jaxnn.training.sampling import check_settings_against_data

DIAGNOSTIC_ROW_COUNT = 2048
"""Without validation rows, the diagnostics use at most this many training rows."""


class Split(NamedTuple):
    """Training and validation data as given. For a fold, `rows` indexes its training rows in the source."""

    training: TrainingData
    validation: TrainingData | None
    rows: np.ndarray | None = None
    sample_weight: Any = None


@dataclass(frozen=True, eq=False)
class FoldGroup:
    """The folds whose data have one shape, so that they can train side by side. `replicated` transfers them.

    Attributes:
        training: The rows of all these folds. With folds, `indices` has a row for each.
        validation: The validation data. With folds, every array has a leading axis for them.
    """

    training: TrainingData
    validation: TrainingData | None

    @cached_property
    def replicated(self) -> tuple[TrainingData, TrainingData | None, TrainingData | None]:
        """The training, validation and diagnostic data on every device, without the arrays of single folds."""
        if self.training.indices is not None:
            return shard_arrays(self.training._replace(indices=None), REPLICATED), None, None
        training, validation = shard_arrays((self.training, self.validation), REPLICATED)
        if validation is not None or training.row_count <= DIAGNOSTIC_ROW_COUNT:
            return training, validation, validation or training
        rows = np.random.default_rng(0).choice(training.row_count, DIAGNOSTIC_ROW_COUNT, replace=False)
        return training, None, training._replace(indices=shard_arrays(rows.astype(np.int32), REPLICATED))

    def select_folds(self, positions: np.ndarray, platform: str) -> tuple[Any, Any]:
        """Return the training indices and the validation data of the folds at `positions`, sharded by fold."""
        if platform != "cpu":
            return _gather_folds(self._replicated_folds, positions)
        # A CPU has no transfer to save, and NumPy's gather needs no compilation.
        return shard_arrays(_take_rows(self._folds, positions), SHARDED)

    @property
    def _folds(self) -> tuple[Any, Any]:
        return self.training.indices, self.validation

    @cached_property
    def _replicated_folds(self) -> tuple[Any, Any]:
        return shard_arrays(self._folds, REPLICATED)


@dataclass(frozen=True, eq=False)
class SweepData:
    """Everything that the members of a sweep share.

    Attributes:
        key_data: The sweep's random key.
        output_size: The number of outputs of every network.
        groups: The data, by shape.
        fold_locations: For each fold, or the one split, its index in `groups` and its position there.
        digests: A digest of each part by name, and under "" one of the whole first split. They are computed
            only for a directory or for several hosts.
        has_diagnostics: Whether the trained networks are scored for diagnostics, which compiles a program.
    """

    key_data: np.ndarray
    output_size: int
    groups: Sequence[FoldGroup]
    fold_locations: np.ndarray
    digests: Mapping[str, str]
    has_diagnostics: bool = True

    def locate_folds(self, folds: np.ndarray) -> np.ndarray:
        """Return the rows of `fold_locations` for a "fold" column, which is NaN in a sweep without folds."""
        return self.fold_locations[np.nan_to_num(folds, nan=1).astype(int) - 1]

    def create_template(self, config: MemberConfig, group: FoldGroup) -> Network:
        """Return the shapes of a member's network on this data."""
        return config.create_template(group.training.x.shape[1], self.output_size)


def prepare_sweep_data(
    key: Array,
    splits: Iterable[Split],
    configs: Sequence[MemberConfig],
    output_size: int,
    class_weight: ClassWeight = None,
    is_stored: bool = False,
) -> SweepData:
    """Validate one split, or each of several folds, against every configuration."""
    key_data, pooler = np.asarray(get_key_data(key)), _FoldPooler()
    hashes: dict[str, list[Any]] = {}
    for split in splits:
        training, validation = _validate_split(split, configs, output_size, class_weight)
        parts = {
            "key": key_data,
            "training rows": training[:2],
            "sample or class weights": training.weights,
            "validation rows": validation,
            "number of outputs": output_size,
        }
        for name, part in parts.items() if is_stored or jax.process_count() > 1 else ():
            hashes.setdefault(name, []).append(hash_leaves(part))
        if split.rows is not None:
            pooler.add_fold(jax.device_get(training), jax.device_get(validation), split.rows)
    groups, locations = (
        pooler.build_groups() if pooler.folds else ([FoldGroup(training, validation)], [(0, 0)])
    )
    digests = {name: combine_hashes(*each) for name, each in hashes.items()}
    digests[""] = combine_hashes(*(each[0] for each in hashes.values()))
    return SweepData(key_data, output_size, groups, np.array(locations), digests)


def _validate_split(
    split: Split, configs: Sequence[MemberConfig], output_size: int, class_weight: ClassWeight
) -> tuple[TrainingData, TrainingData | None]:
    training, validation, _, sample_weight = split
    input_size = training.x.shape[1]
    templates = [config.create_template(input_size, output_size) for config in configs]
    # The targets must suit every output activation. The arrays come out alike, so `x` is cast only once.
    for template in {each.output_activation: each for each in templates}.values():
        weighted = validate_training_data(template, training, sample_weight, class_weight)
        validation = validation and validate_training_data(template, validation, name="validation")
        training = training._replace(x=weighted.x)
    check_finite_inputs(weighted)
    check_finite_inputs(validation, "validation")
    for config, template in zip(configs, templates, strict=True):
        if config.network and config.network.sizes != template.sizes:
            raise InputError(
                f"network={config.network} does not suit {input_size} inputs and {output_size} outputs."
            )
        check_settings_against_data(template, config.settings, weighted, validation)
    return weighted, validation


class _FoldPooler:
    """Stores the training rows of several folds once wherever their encodings agree."""

    def __init__(self) -> None:
        self.pools: list[TrainingData] = []
        # The source rows that the last pool holds, in its order.
        self.pooled_rows = np.empty(0, int)
        self.folds: list[tuple[int, np.ndarray, TrainingData]] = []

    def add_fold(self, training: TrainingData, validation: TrainingData, rows: np.ndarray) -> None:
        _, in_pool, in_fold = np.intersect1d(self.pooled_rows, rows, return_indices=True)
        if self.pools and _are_equal(_take_rows(self.pools[-1], in_pool), _take_rows(training, in_fold)):
            is_new = ~np.isin(rows, self.pooled_rows)
            self.pools[-1] = _concatenate_rows([self.pools[-1], _take_rows(training, is_new)])
            self.pooled_rows = np.append(self.pooled_rows, rows[is_new])
            order = np.argsort(self.pooled_rows)
            indices = order[np.searchsorted(self.pooled_rows, rows, sorter=order)]
        else:
            self.pools.append(training)
            self.pooled_rows, indices = rows, np.arange(len(rows))
        self.folds.append((len(self.pools) - 1, indices, validation))

    def build_groups(self) -> tuple[list[FoldGroup], list[tuple[int, int]]]:
        by_shape: dict[Any, list[int]] = {}
        for fold, (_, indices, validation) in enumerate(self.folds):
            by_shape.setdefault((len(indices), validation.x.shape), []).append(fold)
        groups, device_pools = [], {}
        locations: dict[int, tuple[int, int]] = {}
        for group_index, folds in enumerate(by_shape.values()):
            pool_numbers, indices, validations = zip(*(self.folds[fold] for fold in folds), strict=True)
            used = tuple(dict.fromkeys(pool_numbers))
            if used not in device_pools:
                device_pools[used] = jax.device_put(
                    _concatenate_rows([self.pools[number] for number in used])
                )
            offsets = dict(zip(used, np.cumsum([0, *(len(self.pools[n].x) for n in used)]), strict=False))
            shifted = np.array(
                [each + offsets[n] for n, each in zip(pool_numbers, indices, strict=True)], np.int32
            )
            validation = jax.tree.map(lambda *arrays: np.stack(arrays), *validations)
            groups.append(FoldGroup(device_pools[used]._replace(indices=shifted), validation))
            locations |= {fold: (group_index, position) for position, fold in enumerate(folds)}
        return groups, [locations[fold] for fold in range(len(self.folds))]


def _take_rows[T](data: T, rows: np.ndarray) -> T:
    return jax.tree.map(lambda array: array[rows], data)


@jax.jit
def _gather_folds[T](folds: T, positions: np.ndarray) -> T:
    return constrain_to_shards(_take_rows(folds, positions))


def _concatenate_rows(parts: Sequence[TrainingData]) -> TrainingData:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def _are_equal(first: TrainingData, second: TrainingData) -> bool:
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))
