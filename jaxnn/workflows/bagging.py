"""Bagging: one network for each fold, trained on the other folds, all as one population."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.models.model import Model
from jaxnn.recipes.config import omit_class_weight
from jaxnn.recipes.planning import Plan
from jaxnn.recipes.problem import encode_class_weight
from jaxnn.sweeps.api import run_sweep
from jaxnn.sweeps.execution.bags import prepare_bag_data
from jaxnn.sweeps.execution.data import SweepData
from jaxnn.sweeps.execution.progress import ProgressCallback, rescale_progress
from jaxnn.sweeps.grid.expansion import Grid, expand_grid
from jaxnn.sweeps.population import advance_population, collect_results, init_population
from jaxnn.sweeps.results.members import Member
from jaxnn.sweeps.storage.store import SweepStore
from jaxnn.training.data import parse_training_data
from jaxnn.training.history import History, Metrics
from jaxnn.training.keys import ORDER_COUNT

_SEEDS_PER_BAG = 2**10 * ORDER_COUNT


class Bag(NamedTuple):
    """The networks of one setting.

    Attributes:
        settings: Keyword arguments of `sweep`, one value each.
        members: The network of each fold that has been trained, by fold index.
        outputs: For each training row, the outputs of the network that held it out; NaN if there is none yet.
    """

    settings: Mapping[str, Any]
    members: Mapping[int, Member] = {}
    outputs: Any = None

    @property
    def has_diverged(self) -> bool:
        return any(member.status == "diverged" for member in self.members.values())


def train_bags(
    plan: Plan,
    bags: Sequence[Bag],
    fold_indices: Sequence[int],
    store: SweepStore | None = None,
    progress: ProgressCallback | None = None,
) -> list[Bag]:
    """Add to each bag its networks for `fold_indices`. The bags must have one `class_weight`."""
    problem, pairs = plan.problem, [(bag.settings, fold) for bag in bags for fold in fold_indices]
    grid = expand_grid({}, [_get_member_settings(*pair) for pair in pairs])
    numbers = {**grid.table.numbers, "fold": np.array([fold + 1.0 for _, fold in pairs])}
    grid = replace(grid, table=replace(grid.table, numbers=numbers))
    data = prepare_bag_data(
        jax.random.key(problem.seed),
        parse_training_data((*problem.training, problem.training_weights)),
        plan.row_folds,
        grid.configs,
        problem.targets.width,
        encode_class_weight(problem, bags[0].settings.get("class_weight")),
        is_stored=store is not None,
    )
    members = list(run_sweep(data, grid, out=store, progress=progress).members)
    if plan.has_shared_epoch:
        members = _retrain_to_shared_epochs(data, grid, members, len(fold_indices), progress)
    return [
        _add_members(plan, bag, dict(zip(fold_indices, own, strict=True)))
        for bag, own in zip(bags, _split_members(members, len(fold_indices)), strict=True)
    ]


def average_histories(members: Sequence[Member]) -> History:
    """Average each epoch's metrics over the members that have them, and take the median best epoch."""

    def average_metric(name: str) -> np.ndarray:
        values = np.array([getattr(member.history, name) for member in members])
        return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan).astype(values.dtype)

    best_epochs, diverged_at, stopped_at = np.array([member.history[-3:] for member in members]).T
    ends = np.sort(best_epochs)[len(members) // 2], diverged_at.max(), stopped_at.max() * stopped_at.all()
    return History._make((*map(average_metric, Metrics._fields), *ends))


def _split_members(members: Sequence[Member], bag_size: int) -> list[Sequence[Member]]:
    return [members[start : start + bag_size] for start in range(0, len(members), bag_size)]


def _retrain_to_shared_epochs(
    data: SweepData, grid: Grid, members: Sequence[Member], bag_size: int, progress: ProgressCallback | None
) -> list[Member]:
    """Repeat the runs of each `bag_size` consecutive members, up to the epoch with their best mean score."""
    histories = map(average_histories, _split_members(members, bag_size))
    epochs = np.repeat(
        [np.lexsort((each.validation_cost, -each.score))[0] + 1 for each in histories], bag_size
    )
    networks = [member.network for member in members]
    if len(rows := np.flatnonzero(epochs < [member.epoch for member in members])):
        population = init_population(data, replace(grid, table=grid.table.take(rows)))
        population = advance_population(population, epochs[rows], rescale_progress(progress, 1, 1))
        for row, member in zip(rows, collect_results(population).members, strict=True):
            networks[row] = member.network
    return [
        replace(member, network=network, history=member.history._replace(best_epoch=epoch))
        for member, network, epoch in zip(members, networks, epochs, strict=True)
    ]


def _get_member_settings(settings: Mapping[str, Any], fold: int) -> dict[str, Any]:
    """Give each fold its own seed. Those of one fold share a batch order, so that they train as one group."""
    seed = (int(settings.get("seed", 0)) * _SEEDS_PER_BAG + fold) % 2**31
    return omit_class_weight(settings) | {"seed": seed}


def _add_members(plan: Plan, bag: Bag, members: Mapping[int, Member]) -> Bag:
    x, output_size = plan.problem.training[0], plan.problem.targets.width
    outputs = np.full((len(x), output_size), np.nan, x.dtype) if bag.outputs is None else bag.outputs.copy()
    for fold, member in members.items():
        mask = plan.row_folds == fold
        outputs[mask] = Model(member.network).outputs(x[mask])
    return Bag(bag.settings, {**bag.members, **members}, outputs)
