"""Which runs a backfill makes. No I/O, so a preview is the same plan."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from tidegate.errors import UsageError
from tidegate.project.model import Project
from tidegate.project.workflows import Dependency, waits_of
from tidegate.times import HOUR_MS, iso
from tidegate.workflows.definitions import resolved
from tidegate.workflows.graph import Graph
from tidegate.workflows.spans import Span
from tidegate.workflows.timetable import fires, schedule_of
from tidegate.workflows.windows import narrowed, run_window

T = TypeVar("T")

RUNS_MAX = 50_000

# A run's window ends at most a day after its time, and a day can be this long.
_LONGEST_DAY_MS = 26 * HOUR_MS


class Planned(NamedTuple):
    time_ms: int
    span: Span


def plan_spans(
    project: Project,
    workflow: str,
    first_ms: int,
    last_ms: int,
    *,
    nodes: Sequence[str],
    downstream: bool,
    now_ms: int,
) -> list[Span]:
    settings = resolved(project, workflow)
    if settings.schedule is None:
        raise UsageError(
            f"workflow {workflow} has no schedule, so it has no times to backfill; "
            "use `tidegate run --at`"
        )
    if first_ms > last_ms:
        raise UsageError(f"the range starts at {iso(first_ms)}, after its end; swap its ends")
    chosen = chosen_nodes(Graph(settings), nodes, downstream=downstream)
    root = Span(workflow, settings.schedule, settings.timezone or "UTC", first_ms, last_ms, chosen)
    if not _bounded(root.times()):
        raise UsageError(
            f"'{settings.schedule}' has no time from {iso(first_ms)} to {iso(last_ms)}; "
            "widen the range"
        )
    spans = {workflow: root}
    if downstream:
        # Later runs are the schedule's to make.
        _add_dependants(project, spans, [workflow], max(now_ms, last_ms))
    return list(spans.values())


def chosen_nodes(
    graph: Graph, names: Sequence[str], *, downstream: bool = False
) -> tuple[str, ...] | None:
    """None if that is all of them."""
    indexes = {graph.find(name) for name in names}
    if downstream:
        indexes |= graph.descendants(indexes)
    if len(indexes) in (0, len(graph.names)):
        return None
    return tuple(graph.names[index] for index in sorted(indexes))


def planned_runs(spans: Sequence[Span], *, reverse: bool) -> list[Planned]:
    """In the order of their turns. At one time, upstream workflows go first."""
    every = (Planned(time_ms, span) for span in spans for time_ms in span.times())
    return sorted(_bounded(every), key=lambda each: -each.time_ms if reverse else each.time_ms)


def _bounded(values: Iterator[T]) -> list[T]:
    found = list(islice(values, RUNS_MAX + 1))
    if len(found) > RUNS_MAX:
        raise UsageError(f"that is more than {RUNS_MAX:,} runs; backfill it in shorter ranges")
    return found


def _add_dependants(
    project: Project, spans: dict[str, Span], chain: list[str], until_ms: int
) -> None:
    """Widen the spans of what depends on the chain's last workflow, and of what depends on those.

    A workflow on the chain is left as it is, or a dependency on `previous` would reach to today.
    """
    upstream = spans[chain[-1]]
    for name, declared in project.workflows.items():
        if name in chain or declared.schedule is None:
            continue
        settings = resolved(project, name)
        before = spans.get(name)
        span = before or Span(name, declared.schedule, settings.timezone or "UTC", until_ms + 1, -1)
        for wait in waits_of(settings):
            is_made = upstream.chosen is None or wait.node in (None, *upstream.chosen)
            if wait.workflow == upstream.workflow and is_made:
                times = _bounded(_times_that_wait(span, wait, upstream, until_ms))
                first_ms, last_ms = min([span.first_ms, *times]), max([span.last_ms, *times])
                span = replace(span, first_ms=first_ms, last_ms=last_ms)
        if span != before and span.first_ms <= span.last_ms:
            spans[name] = span
            _add_dependants(project, spans, [*chain, name], until_ms)


def _times_that_wait(span: Span, wait: Dependency, upstream: Span, until_ms: int) -> Iterator[int]:
    assert wait.match is not None
    ours = schedule_of(span.cron, span.timezone)
    theirs = schedule_of(upstream.cron, upstream.timezone)
    lead_ms = wait.shift_ms + (_LONGEST_DAY_MS if wait.match == "day" else 0)
    for time_ms in fires(ours, upstream.first_ms - lead_ms, until_ms):
        whole = run_window(wait.match, wait.shift_ms, time_ms, ours.zone, ours)
        if window := narrowed(wait.match, whole, theirs):
            if window.first_ms > upstream.last_ms:
                return
            if next(upstream.times(*window), None) is not None:
                yield time_ms
