"""What the engine gives an executor, and what it gets back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

from tidegate.errors import TidegateError
from tidegate.project.node_kinds import KINDS, NodeKind
from tidegate.project.workflows import Node, kind_of
from tidegate.times import MINUTE_MS
from tidegate.workflows.definition.variables import Scope
from tidegate.workflows.nodes.log import NO_LOG, LogEnds

CODE_TIMEOUT_MAX_MS = 14 * MINUTE_MS
OUTPUT_MAX_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Attempt:
    run_id: str
    workflow: str
    name: str
    node: Node
    number: int  # from 1, and never used twice for one node of one run
    scheduled_ms: int
    zone: tzinfo
    scope: Scope
    # For each sink that the node waits on: the revision of each period, by the period's start.
    periods: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    # When the node's `timeout` ends, the same at each poll. Code gets 14 minutes at most anyway.
    deadline_ms: int | None = None
    # Asked every few seconds while code runs. True stops the code.
    cancelled: Callable[[], bool] = lambda: False
    # Called as often, with the log so far.
    flush_log: Callable[[LogEnds], None] = lambda log: None

    @property
    def kind(self) -> NodeKind:
        return KINDS[kind_of(self.node)]


@dataclass(frozen=True)
class Succeeded:
    output: Any  # `exact_json.dumps` can write it
    log: LogEnds = NO_LOG
    arm: int | None = None  # the one that a branch took


@dataclass(frozen=True)
class Failed:
    error: str
    log: LogEnds = NO_LOG


@dataclass(frozen=True)
class Waiting:
    """Work goes on elsewhere. Call `poll` with the token at `check_at_ms`."""

    token: str
    check_at_ms: int
    log: LogEnds = NO_LOG


Outcome = Succeeded | Failed | Waiting


def time_limit_ms(node: Node) -> int:
    """How long a worker may spend on one attempt of the node."""
    return min(node.timeout_ms or CODE_TIMEOUT_MAX_MS, CODE_TIMEOUT_MAX_MS)


class NodeError(TidegateError):
    """Ends an attempt as failed. The message is the attempt's error."""
