"""Blocked SGD in XLA alone, for many wide members."""

from functools import partial

from jaxnn.strategies.base import EpochStrategy
from jaxnn.strategies.blocked import is_plain_sgd, run_blocked_epoch
from jaxnn.strategies.layouts import Layout

BLOCK_ROWS = 80
"""The size with which blocks won on an H100. No other has been timed on a GPU."""

BLOCKED_STACK = EpochStrategy("blocked_stack", is_plain_sgd, partial(run_blocked_epoch, Layout(), BLOCK_ROWS))
