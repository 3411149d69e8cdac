"""Which runs a backfill makes. No I/O, so a preview is the same plan."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from tidegate.errors import UsageError
from tidegate.project.model import Project
from tidegate.project.workflows import Dependency, dependencies_of
from tidegate.times import HOUR_MS, iso
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.definition.timetable import History, fires
from tidegate.workflows.definition.versions import resolved
from tidegate.workflows.definition.windows import Window, narrowed, run_window
from tidegate.workflows.runs.spans import Span

T = TypeVar("T")
HistoryOf = Callable[[str], History | None]  # by the workflow's name

RUNS_MAX = 50_000

# A run's window ends at most a day after its time, and a day can be this long.
_LONGEST_DAY_MS = 26 * HOUR_MS


def plan_spans(
    project: Project,
    history_of: HistoryOf,
    workflow: str,
    first_ms: int,
    last_ms: int,
    *,
    nodes: Sequence[str],
    downstream: bool,
    now_ms: int,
) -> list[Span]:
    settings = resolved(project, workflow)
    history = history_of(workflow)
    if history is None:
        raise UsageError(
            f"workflow {workflow} has no schedule, so it has no times to backfill; "
            "use `tidegate run --at`"
        )
    if first_ms > last_ms:
        raise UsageError(f"the range starts at {iso(first_ms)}, after its end; swap its ends")
    chosen = chosen_nodes(Graph(settings), nodes, downstream=downstream)
    is_recut = _is_recut(history, first_ms, last_ms)
    edits = () if is_recut else history.edits
    root = Span(workflow, history.cron, history.timezone, first_ms, last_ms, chosen, edits=edits)
    if not _bounded(root.times()):
        raise UsageError(
            f"'{settings.schedule}' has no time from {iso(first_ms)} to {iso(last_ms)}; "
            "widen the range"
        )
    spans = {workflow: root}
    if downstream:

        def times_of(name: str) -> History | None:
            found = history_of(name)
            return found.unedited if found and is_recut else found

        # Later runs are the schedule's to make.
        _add_dependants(project, cache(times_of), spans, [workflow], max(now_ms, last_ms))
    return list(spans.values())


def _is_recut(history: History, first_ms: int, last_ms: int) -> bool:
    """Whether today's schedule would give the past in this range more or fewer times than it had.

    If an edit only moved the times, the old ones are taken, since their windows fit those of the
    runs around them.
    """
    if not history.edits:
        return False
    last_ms = min(last_ms, history.edits[-1].resumed_ms - 1)
    todays, olds = (
        sum(1 for _ in islice(fires(each, first_ms, last_ms), RUNS_MAX + 1))
        for each in (history.unedited, history)
    )
    return todays not in (0, olds)


def chosen_nodes(
    graph: Graph, names: Sequence[str], *, downstream: bool = False
) -> tuple[str, ...] | None:
    """Returns None if that is all of the nodes."""
    indexes = {graph.find(name) for name in names}
    if downstream:
        indexes |= graph.descendants(indexes)
    if len(indexes) in (0, len(graph.names)):
        return None
    return tuple(graph.names[index] for index in sorted(indexes))


def planned_runs(spans: Sequence[Span], *, reverse: bool) -> list[tuple[int, Span]]:
    """Each run's time and span, in starting order. At one time, upstream workflows go first."""
    every = ((time_ms, span) for span in spans for time_ms in span.times())
    return sorted(_bounded(every), key=lambda each: each[0], reverse=reverse)


def awaited_window(ours: History, wait: Dependency, time_ms: int, theirs: History) -> Window | None:
    assert wait.match is not None
    zone = ours.era_at(time_ms).schedule.zone
    return narrowed(wait.match, run_window(wait.match, wait.shift_ms, time_ms, zone, ours), theirs)


def _bounded(values: Iterator[T]) -> list[T]:
    found = list(islice(values, RUNS_MAX + 1))
    if len(found) > RUNS_MAX:
        raise UsageError(f"that is more than {RUNS_MAX:,} runs; backfill it in shorter ranges")
    return found


def _add_dependants(
    project: Project, history_of: HistoryOf, spans: dict[str, Span], chain: list[str], until_ms: int
) -> None:
    """Widens the spans of the dependants of the chain's last workflow, and of theirs in turn.

    A workflow on the chain is left as it is, or a dependency on `previous` would reach to today.
    """
    upstream = spans[chain[-1]]
    for name in project.workflows:
        waits = [
            wait
            for wait in dependencies_of(resolved(project, name))
            if wait.workflow == upstream.workflow
            and (wait.node is None or upstream.includes(wait.node))
        ]
        if name in chain or not waits or (history := history_of(name)) is None:
            continue
        before = spans.get(name)
        cron, timezone, edits = history
        span = before or Span(name, cron, timezone, until_ms + 1, -1, edits=edits)
        for wait in waits:
            times = _bounded(_times_that_wait(history, wait, upstream, until_ms))
            first_ms, last_ms = min([span.first_ms, *times]), max([span.last_ms, *times])
            span = replace(span, first_ms=first_ms, last_ms=last_ms)
        if span != before and span.first_ms <= span.last_ms:
            spans[name] = span
            _add_dependants(project, history_of, spans, [*chain, name], until_ms)


def _times_that_wait(
    ours: History, wait: Dependency, upstream: Span, until_ms: int
) -> Iterator[int]:
    lead_ms = wait.shift_ms + (_LONGEST_DAY_MS if wait.match == "day" else 0)
    for time_ms in fires(ours, upstream.first_ms - lead_ms, until_ms):
        if window := awaited_window(ours, wait, time_ms, upstream.history):
            if window.first_ms > upstream.last_ms:
                return
            if next(upstream.times(*window), None) is not None:
                yield time_ms
