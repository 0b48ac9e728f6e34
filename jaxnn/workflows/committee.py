"""Training a bagged committee by a plan."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnn.core.network import Committee, Network
from jaxnn.recipes.planning import Plan
from jaxnn.sweeps.execution.progress import ProgressCallback
from jaxnn.sweeps.grid.identity import describe_setting
from jaxnn.sweeps.storage.store import SweepStore
from jaxnn.workflows.bagging import Bag, average_histories, train_bags
from jaxnn.workflows.selection import create_loss, select_competitive
from jaxnn.workflows.time_budget import Deadline, spend_time_budget


class Trained(NamedTuple):
    """What training gives, before it is combined with the encoders.

    Attributes:
        network: The network or the committee.
        settings: The settings, as plain values.
        history: The metrics of each epoch, or a perceptron's report.
        warnings: The diagnostics of a single network.
        out_of_fold: A committee's outputs for each training row, by the networks that did not train on it.
            They are NaN for a row that such a network would predict from later rows.
    """

    network: Network | Committee
    settings: Mapping[str, Any]
    history: Any
    warnings: tuple[str, ...] = ()
    out_of_fold: np.ndarray | None = None


def train_committee(
    plan: Plan, store: SweepStore | None, progress: ProgressCallback | None, start_time: float
) -> Trained:
    """Train each of the plan's settings on every fold, and spend its time budget, counted from `start_time`."""
    fold_count, deadline = plan.recipe.fold_count, plan.time_budget and Deadline(start_time, plan.time_budget)
    first_progress = deadline.rescale_progress(progress, can_stop=False) if deadline else progress
    bags = train_bags(plan, list(map(Bag, plan.settings)), range(fold_count), store, first_progress)
    if (len(bags) > 1 or deadline) and not bags[0].has_diverged:
        bags = [bag for bag in bags if not bag.has_diverged]
        compute_loss = create_loss(plan.problem, plan.settings[0].get("class_weight"))
        bags = [bags[index] for index in select_competitive([bag.outputs for bag in bags], compute_loss)]
        if deadline:
            bags = spend_time_budget(plan, bags, compute_loss, deadline, progress)
    outputs = np.mean([bag.outputs for bag in bags], axis=0)
    if plan.problem.source.times is not None:
        outputs[plan.row_folds < fold_count - 1] = np.nan
    committee = Committee(tuple(member.network for bag in bags for member in bag.members.values()))
    history = average_histories(list(bags[0].members.values()))
    return Trained(committee, _describe_settings(plan, bags), history, out_of_fold=outputs)


def _describe_settings(plan: Plan, bags: Sequence[Bag]) -> dict[str, Any]:
    """Return the first bag's settings, with the seed and the metric as the user gave them."""
    settings = {name: value for name, value in bags[0].members[0].settings.items() if name != "fold"}
    given = {"seed": 0} | {
        name: plan.overrides[name] for name in ("seed", "metric") if name in plan.overrides
    }
    return (
        settings | describe_setting(given) | {"bags": len(bags[0].members), "time_budget": plan.time_budget}
    )
