"""Whether a pipe has taken in all that its source held, which sealing by event time waits for.

An idle source and a stalled one look alike from here, so a probe asks for its end offsets.
They stay fixed until intake has passed them. So the watermark of a busy source still advances,
while a backlog holds it back.
"""

from contextlib import closing
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import Due, Key, Task
from tidegate.backends.stored import Stored
from tidegate.connectors.access import require_client, talking_to
from tidegate.connectors.connector import connector_of, load
from tidegate.connectors.poller_state import is_polled, read_poller
from tidegate.connectors.probe import EndOffsets, Probe, Progress
from tidegate.errors import TidegateError
from tidegate.observability import count, logger
from tidegate.project.sources import Source, origin_of
from tidegate.runtime import tasks
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS, SECOND_MS, iso

_PAUSE_MIN_MS = 5 * SECOND_MS
_PAUSE_MAX_MS = MINUTE_MS
# A new mapping takes a while to begin, and with `start: latest` it never sees what came before.
_MAPPING_START_MS = 3 * MINUTE_MS
_HOLDS_MAX = 50
_POLLER_PROBE = "prober:PollerProbe"


class Watermark(NamedTuple):
    until_ms: int  # all that the source held at this time is committed
    holds: list[str]


class _Probing(msgspec.Struct, frozen=True):
    origin: str = ""
    cleared_ms: int = 0
    first: EndOffsets | None = None
    awaited: EndOffsets | None = None
    holds: list[str] = []
    failures: int = 0  # in a row
    next_ms: int = 0  # the source is not asked again before this
    progress: Progress = Progress()


class PollerProbe(Probe[Source]):
    """For a polled source. Its reader stores when it has caught up, so only the table is read."""

    def behind(self, ends: EndOffsets, first: EndOffsets) -> list[str]:
        poller = read_poller(self._rt, self._pipe).value
        if poller.progress.finished or poller.progress.caught_up_ms >= ends.at_ms:
            return []
        if poller.problem:
            return [f"its poller is not reading: {poller.problem}"]
        return [f"its poller has not read all that {self._source.type} held at {iso(ends.at_ms)}"]


def watermark(rt: Runtime, pipe: str, wanted_ms: int) -> Watermark:
    """Reads only the table. If that falls short, it enqueues a probe, which tells the sinks."""
    if not rt.live or not _probe_name(rt, pipe):
        return Watermark(rt.now_ms(), [])
    item, probing = _read(rt, pipe)
    if probing.cleared_ms >= wanted_ms:
        return Watermark(probing.cleared_ms, [])
    if item.due is None and wanted_ms <= rt.now_ms():
        tasks.enqueue(rt, Task("probe", pipe))
    waiting = _about(pipe, probing.holds or ["its source has yet to be probed"])
    return Watermark(probing.cleared_ms, waiting)


def holds(rt: Runtime, pipe: str) -> list[str]:
    """The lagging partitions, or the failed probe, as last seen."""
    return _about(pipe, _read(rt, pipe)[1].holds) if _probe_name(rt, pipe) else []


def reconcile(rt: Runtime) -> None:
    """Have each new source probed once, to learn where `start: latest` began."""
    for pipe in rt.project.pipes:
        if not (rt.live and _probe_name(rt, pipe) and _waiting_sinks(rt, pipe)):
            continue
        item, probing = _read(rt, pipe)
        if probing.first is None:
            delay_ms = 0 if is_polled(rt, rt.project.pipe(pipe).source) else _MAPPING_START_MS
            due = Due(rt.now_ms() + delay_ms, Task("probe", pipe))
            # A crash just after this leaves a probe that is due, for the tick.
            rt.table.write(stored.put(item.key, replace(probing, next_ms=due.at_ms), due=due))
            tasks.enqueue_when_due(rt, [due])


def probe(rt: Runtime, task: Task) -> None:
    pipe = task.name
    name = _probe_name(rt, pipe) if rt.live else None
    if name is None:
        if (left := stored.load(rt.table, _key(pipe), _Probing)) and left.due:
            # A crash just after this leaves nothing to do: a sink that waits will ask again.
            rt.table.write(stored.swap(left, left.value))
        return
    item, before = _read(rt, pipe)
    is_early = rt.now_ms() < before.next_ms
    if is_early and item.due:
        return
    after = before if is_early else _look(rt, pipe, name, before)
    due = Due(after.next_ms, task) if is_early or after.holds else None
    # A crash just after this loses only tasks: a sink that waits looks again by itself.
    rt.table.write(stored.swap(item, after, due))
    tasks.enqueue_when_due(rt, [due])
    if after.cleared_ms > before.cleared_ms:
        tasks.enqueue(rt, *(Task("sink", sink) for sink in _waiting_sinks(rt, pipe)))


def _look(rt: Runtime, pipe: str, name: str, probing: _Probing) -> _Probing:
    source = rt.project.pipe(pipe).source
    try:
        if name != _POLLER_PROBE:
            require_client(source)
        with talking_to(source.type):
            asked: Probe[Source] = load(name)(rt, pipe, source)
            with closing(asked):
                ends = probing.awaited or asked.end_offsets()
                first = probing.first or ends
                asked.cleared_ms, asked.progress = probing.cleared_ms, probing.progress
                behind, progress = asked.behind(ends, first), asked.progress
    except TidegateError as error:
        return _failed(rt, probing, error)
    pause_ms = _pause_ms((rt.now_ms() - ends.at_ms) // 4 if behind else 0)
    return replace(
        probing,
        cleared_ms=probing.cleared_ms if behind else max(probing.cleared_ms, ends.at_ms),
        first=first,
        awaited=ends if behind else None,
        holds=behind[:_HOLDS_MAX],
        failures=0,
        next_ms=rt.now_ms() + (SECOND_MS if progress.is_cut_short else pause_ms),
        progress=progress if behind else Progress(),
    )


def _failed(rt: Runtime, probing: _Probing, error: TidegateError) -> _Probing:
    if not probing.failures:
        logger.warning(f"A probe failed, so sealing waits: {error}")
    count(ProbeFailures=1)
    return replace(
        probing,
        holds=[f"the probe of its source failed: {error}"],
        failures=probing.failures + 1,
        next_ms=rt.now_ms() + _pause_ms(_PAUSE_MIN_MS * (probing.failures + 1)),
    )


def _pause_ms(wished_ms: int) -> int:
    return min(max(wished_ms, _PAUSE_MIN_MS), _PAUSE_MAX_MS)


def _probe_name(rt: Runtime, pipe: str) -> str | None:
    """None for a source that cannot be probed, whose sinks wait only for their grace."""
    if pipe not in rt.project.pipes or (source := rt.project.pipe(pipe).source).placeholder:
        return None
    own = connector_of(source).probe
    if is_polled(rt, source):
        return own or _POLLER_PROBE
    return None if rt.is_local else own  # on a laptop nothing reads the real queue or stream


def _waiting_sinks(rt: Runtime, pipe: str) -> list[str]:
    sinks = (target.sink for target in rt.project.pipe(pipe).to if target.sink)
    return [sink for sink in sinks if rt.project.sink(sink).time != "processing"]


def _read(rt: Runtime, pipe: str) -> tuple[Stored[_Probing], _Probing]:
    """The item, and what it says about the pipe's current source."""
    item = stored.load_or(rt.table, _key(pipe), _Probing())
    origin = origin_of(rt.project.pipe(pipe).source)
    return item, item.value if item.value.origin == origin else _Probing(origin)


def _key(pipe: str) -> Key:
    return Key("probes", pipe)


def _about(pipe: str, reasons: list[str]) -> list[str]:
    return [f"pipe {pipe}: {reason}" for reason in reasons]
