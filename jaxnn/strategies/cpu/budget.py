"""Ending an epoch's loop where a budget of `steps` ends. A GPU would wait for the host to test each iteration."""

from collections.abc import Callable

import jax
from jaxtyping import Array

from jaxnn._utils.tracing import unify_varying_axes
from jaxnn.strategies.mapping import get_member
from jaxnn.training.batching import BatchPlan


def scan_nonempty_steps[T](
    run_step: Callable[[T, BatchPlan], tuple[T, Array]], carry: T, plan: BatchPlan, records: Array
) -> tuple[T, Array]:
    """Scan the steps, or blocks of steps, that have rows. Their records replace the first rows of `records`."""

    def advance_loop(index: Array, loop: tuple[T, Array]) -> tuple[T, Array]:
        carry, record = run_step(loop[0], get_member(plan, index))
        return carry, loop[1].at[index].set(record)

    step_count = plan.size.reshape(len(records), -1).any(axis=1).sum()
    return jax.lax.fori_loop(0, step_count, advance_loop, unify_varying_axes((carry, records)))
