"""Spending a time budget: rounds of mutated settings, halved after two folds, and selected out of fold."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from jaxnn._utils.devices import is_true_on_all_hosts, run_and_broadcast
from jaxnn.recipes.committee import mutate_settings
from jaxnn.recipes.planning import Plan
from jaxnn.sweeps.execution.progress import Progress, ProgressCallback
from jaxnn.workflows.bagging import Bag, train_bags
from jaxnn.workflows.selection import Loss, select_committee

# A round screens up to this many settings, and trains the best 1 / HALVING_FACTOR on the remaining folds.
MAX_CANDIDATES, HALVING_FACTOR = 9, 3
# Training ends at this fraction of the budget. The rest is for selection and for scoring the test rows.
_TRAINING_FRACTION = 0.95


@dataclass(frozen=True)
class Deadline:
    """A budget of `seconds`, from `start_time` on the monotonic clock."""

    start_time: float
    seconds: float

    def get_elapsed(self) -> float:
        """Return the seconds used, by the primary host's clock."""
        return run_and_broadcast(lambda: time.monotonic() - self.start_time)

    def rescale_progress(self, progress: ProgressCallback | None, can_stop: bool) -> ProgressCallback:
        """Report the fraction of the budget used. If `can_stop`, raise `TimeoutError` once it is spent."""

        def report_progress(update: Progress) -> None:
            done = min((time.monotonic() - self.start_time) / self.seconds, 1)
            if can_stop and not is_true_on_all_hosts(done < _TRAINING_FRACTION):
                raise TimeoutError
            if progress:
                progress(update._replace(done=done))

        return report_progress


def spend_time_budget(
    plan: Plan,
    bags: Sequence[Bag],
    compute_loss: Loss,
    deadline: Deadline,
    progress: ProgressCallback | None,
) -> list[Bag]:
    """Return the best committee found before `deadline`, starting from the finished `bags`. A bag may repeat."""
    random = np.random.default_rng(int(plan.overrides.get("seed", 0)))
    library, selected = list(bags), list(bags)
    report_progress = deadline.rescale_progress(progress, can_stop=True)
    fold_count = plan.recipe.fold_count
    screened, remaining = np.split(np.arange(fold_count), [min(2, fold_count - 1)])
    # The first estimate includes reading the data and compilation, so the first round is cautious.
    seconds_per_epoch = deadline.get_elapsed() / (fold_count * sum(map(_count_epochs, bags)))

    def train_stage(candidates: Sequence[Bag], fold_indices: np.ndarray) -> list[Bag]:
        nonlocal seconds_per_epoch
        start = deadline.get_elapsed()
        trained = train_bags(plan, candidates, fold_indices.tolist(), progress=report_progress)
        epoch_count = len(fold_indices) * sum(map(_count_epochs, candidates))
        seconds_per_epoch = (deadline.get_elapsed() - start) / epoch_count
        return [bag for bag in trained if not bag.has_diverged]

    def take_affordable(candidates: Sequence[Bag], run_count: float) -> list[Bag]:
        seconds = _TRAINING_FRACTION * deadline.seconds - deadline.get_elapsed()
        affordable: list[Bag] = []
        for bag in candidates:
            if (cost := seconds_per_epoch * run_count * _count_epochs(bag)) <= seconds:
                affordable, seconds = [*affordable, bag], seconds - cost
        return affordable

    def draw_candidates() -> list[Bag]:
        parents = (selected[index] for index in random.integers(len(selected), size=MAX_CANDIDATES))
        candidates = [Bag(mutate_settings(bag.settings, random, plan.overrides)) for bag in parents]
        return take_affordable(candidates, len(screened) + len(remaining) / HALVING_FACTOR)

    with suppress(TimeoutError):
        while candidates := draw_candidates():
            candidates = train_stage(candidates, screened)
            candidates.sort(key=lambda bag: compute_loss(bag.outputs))
            if survivors := take_affordable(
                candidates[: -(-len(candidates) // HALVING_FACTOR)], len(remaining)
            ):
                library += train_stage(survivors, remaining)
                indices = select_committee([bag.outputs for bag in library], compute_loss, len(bags))
                selected = [library[index] for index in indices]
                # Networks that were not selected are dropped, so that memory does not grow with the budget.
                library = [library[index] for index in sorted({*range(len(bags)), *indices})]
    return selected


def _count_epochs(bag: Bag) -> int:
    """Return a number that is proportional to the length of the bag's runs."""
    return int(bag.settings.get("steps") or bag.settings["epochs"])
