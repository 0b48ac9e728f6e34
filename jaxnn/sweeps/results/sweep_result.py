"""A sweep's result: arrays for all members, read through their ranking, rows or frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jaxnn.core.embedding import Embedding
from jaxnn.core.network import Committee, Network
from jaxnn.errors import InputError, TrainingError
from jaxnn.sweeps.grid.config import name_defaults, normalize_parameters
from jaxnn.sweeps.grid.identity import describe_setting
from jaxnn.sweeps.grid.table import REPEAT_NAMES, MemberTable
from jaxnn.sweeps.results import frames
from jaxnn.sweeps.results.members import LazySequence, Member, Summary
from jaxnn.sweeps.results.outcomes import MemberOutcomes
from jaxnn.sweeps.results.ranking import Ranking, rank_settings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """The members of a sweep, in the order of the grid.

    Attributes:
        table: Their settings, as columns.
        outcomes: Their trained arrays.
    """

    table: MemberTable
    outcomes: MemberOutcomes

    @cached_property
    def members(self) -> Sequence[Member]:
        """Every `Member`. Each is created when it is first read."""
        return LazySequence(self._create_member, len(self.table))

    @cached_property
    def ranking(self) -> Sequence[Summary]:
        """A `Summary` of each setting, best first. Pruned settings follow, then any that ever diverged."""
        return LazySequence(self._create_summary, len(self.ranks.means))

    @cached_property
    def ranks(self) -> Ranking:
        """The ranking as arrays."""
        scores, diverged_at, pruned_at = map(self.outcomes.get_column, ("score", "diverged_at", "pruned_at"))
        return rank_settings(self.table, scores, diverged_at > 0, pruned_at)

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The names of the settings that vary, apart from the seed and the fold."""
        return tuple(name for name in self.table.list_varying_names() if name not in REPEAT_NAMES)

    @property
    def best(self) -> Summary:
        """The first of the ranking. Raises `TrainingError` if no member has a score."""
        if self.outcomes.get_column("diverged_at").all():
            raise TrainingError("Every member diverged. Try lower learning rates.")
        if np.isnan(self.ranks.means[0]):
            raise TrainingError(
                "The metric is undefined on the validation rows. Hold out more, or change it."
            )
        return self.ranking[0]

    def committee(self, size: int = 5) -> Committee:
        """Combine the members with the highest scores into a model that averages their outputs.

        Args:
            size: The largest number of members.

        Returns:
            The committee. Its members have the status and the output activation of the best member.

        Raises:
            InputError: If `size` is below 1, or the sweep has folds.
            TrainingError: If no member has a score.
        """
        if size < 1:
            raise InputError(f"A committee needs at least one member, not {size}.")
        if "fold" in self.table.numbers:
            raise InputError(
                "Each fold encodes its inputs in its own way, so their networks cannot be combined. "
                "Give `committee` to `search`."
            )
        best, order = self.best.members[0], self.ranks.member_order
        is_eligible = self.table.match_setting("output", best.settings["output"])
        is_eligible &= frames.get_statuses(self.outcomes) == best.status
        return Committee(tuple(self.members[row].network for row in order[is_eligible[order]][:size]))

    def filter(self, **settings: Any) -> Self:
        """Select the members that have these settings or tags, such as `hidden=20` or `seed=0`.

        Args:
            **settings: A value for each name.

        Returns:
            A result with those members, and its own ranking.

        Raises:
            InputError: If no member matches.
        """
        mask, tags = np.ones(len(self.table), bool), frames.get_tag_columns(self.table)
        for name, value in settings.items():
            mask &= tags[name] == value if name in tags else self._match_setting(name, value)
        if not mask.any():
            raise InputError(f"No member has {settings}. The axes are {', '.join((*self.axes, 'seed'))}.")
        return self.take(np.flatnonzero(mask))

    def take(self, indices: np.ndarray) -> Self:
        """Select members by position.

        Args:
            indices: Indices into `members`, which are also the index of `to_frame()`.

        Returns:
            A result with those members, and its own ranking.
        """
        rows = np.asarray(indices)
        return replace(self, table=self.table.take(rows), outcomes=self.outcomes.take(rows))

    def with_labels(self, labels: Sequence[Any]) -> Self:
        """Name classes in the diagnostics.

        Args:
            labels: The label of each class index.

        Returns:
            The same members, with labels in `diagnostics` and `warnings`.
        """
        return replace(self, outcomes=replace(self.outcomes, labels=tuple(labels)))

    def rows(self) -> list[dict[str, Any]]:
        """List the members as plain values.

        Returns:
            A flat dict for each member: its axes, `width`, `depth`, tags, status, metrics and warnings.
        """
        columns = frames.build_member_columns(self.table, self.outcomes)
        values = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in values]

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the members, without creating a `Member` for each.

        Returns:
            A row for each member: the columns of `rows`, every setting as given, and `parameter_count`.
        """
        return frames.build_member_frame(self.table, self.outcomes)

    def to_history_frame(self) -> pd.DataFrame:
        """Tabulate the histories in long format.

        Returns:
            A row for each epoch that a member trained: `member` (its index), its axes and tags, `epoch`, the
            metrics, and the probes, which are missing between their evaluations.
        """
        return frames.build_history_frame(self.table, self.outcomes)

    def _match_setting(self, name: str, value: Any) -> np.ndarray:
        plain = describe_setting(
            normalize_parameters(value) if isinstance(value, Network | Embedding) else value
        )
        is_default_name = name_defaults({name: None})[name] == plain
        return self.table.match_setting(name, plain) | (
            is_default_name & self.table.match_setting(name, None)
        )

    def _create_member(self, row: int) -> Member:
        outcome, index = self.outcomes.locate(row)
        return Member(
            name_defaults(self.table.get_settings(row)),
            outcome.get_network(index),
            outcome.get_history(index),
            self.outcomes.get_diagnostics(row),
            self.table.get_tags(row),
            int(outcome.columns["pruned_at"][index]),
        )

    def _create_summary(self, rank: int) -> Summary:
        ranks = self.ranks
        rows = ranks.grouped_members[ranks.offsets[rank] : ranks.offsets[rank + 1]]
        settings = name_defaults(self.table.get_settings(rows[0]))
        return Summary(
            {name: value for name, value in settings.items() if name not in REPEAT_NAMES},
            LazySequence(lambda index: self.members[rows[index]], len(rows)),
            float(ranks.means[rank]),
            float(ranks.spreads[rank]),
            int(ranks.diverged_counts[rank]),
        )

    def __getstate__(self) -> Mapping[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __repr__(self) -> str:
        return f"SweepResult({len(self.members)} members, {len(self.ranking)} settings)"
