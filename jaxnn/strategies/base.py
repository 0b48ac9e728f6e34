"""What a strategy is, and the reference epoch as one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from jaxnn.core.activations import Activation
from jaxnn.core.costs import COSTS
from jaxnn.core.network import Network
from jaxnn.core.updates import sgd_step
from jaxnn.strategies.mapping import get_member, map_leading_axis
from jaxnn.training.batching import plan_batches
from jaxnn.training.data import TrainingData
from jaxnn.training.epoch import run_epoch
from jaxnn.training.history import TrainingMetrics
from jaxnn.training.settings import Settings
from jaxnn.training.state import State

type StackEpoch = Callable[[State, TrainingData], tuple[State, TrainingMetrics]]


@dataclass(frozen=True, eq=False)
class Workload:
    """The static facts that select a strategy: `group_count` groups of `member_count` members that share batches.

    `network` has one member's shapes. Of the numeric settings, only whether each is None may be read.
    """

    platform: str
    network: Network
    settings: Settings
    row_count: int
    member_count: int = 1
    group_count: int = 1

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.network.layer_sizes

    @property
    def activations(self) -> tuple[Activation, ...]:
        return self.network.activations

    @property
    def dtype(self) -> np.dtype:
        return self.network.dtype

    @property
    def batch_size(self) -> int:
        return min(self.settings.batch_size, self.row_count)

    @property
    def has_builtin_step(self) -> bool:
        """Whether a step is of plain layers and built-in functions, so that a strategy may rearrange it."""
        return self.network.embedding is None and self.has_builtin_functions

    @property
    def has_builtin_functions(self) -> bool:
        """Whether no user function reads the parameters in a step, and sums may be reordered."""
        settings = self.settings
        is_builtin = settings.step is None and settings.update is sgd_step and settings.cost in COSTS.values()
        # In 16 bits, the order of a sum changes its result.
        return is_builtin and not settings.bfloat16 and self.dtype.itemsize >= 4


def describe_workload(
    platform: str,
    net: Network,
    settings: Settings,
    row_count: int,
    member_count: int = 1,
    group_count: int = 1,
) -> Workload:
    """Collect the static facts of training a network, or a stack of them, on data of `row_count` rows."""
    member_rank = net.layers[0].weights.ndim - 2
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[member_rank:], leaf.dtype), net)
    return Workload(platform, shapes, settings, settings.train_size or row_count, member_count, group_count)


class EpochStrategy(NamedTuple):
    """An implementation of the reference epoch for a stack of members that share their batches.

    `is_applicable` is whether it computes the reference's result for a workload, whatever its speed.
    `run_epoch` returns the stack with new networks and optimizer states, and each member's metrics.
    Several groups run under `vmap`, or one after another if `is_sequential`.
    If given, a group's batches cost as much as training `group_parameter_count` more parameters on them.
    """

    name: str
    is_applicable: Callable[[Workload], bool]
    run_epoch: StackEpoch
    is_sequential: bool = False
    group_parameter_count: int | None = None


def run_reference_epoch(members: State, data: TrainingData) -> tuple[State, TrainingMetrics]:
    """Map the reference epoch over the members, with one plan of batches for all."""
    first = get_member(members)
    plan = plan_batches(first, data)
    return map_leading_axis(lambda state: run_epoch(replace(state, counters=first.counters), data, plan))(
        members
    )


REFERENCE = EpochStrategy("reference", lambda workload: True, run_reference_epoch)
