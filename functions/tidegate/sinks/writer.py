"""The sink's worker: folds, publishes and seals whatever is due, then says when to come back."""

from collections.abc import Iterator

from tidegate.backends import blobs, stored
from tidegate.backends.ports import Delete, Task
from tidegate.journal import log
from tidegate.lake.periods import Period
from tidegate.project.sinks import Roll
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import buffers, publisher, seals, state, watermark
from tidegate.sinks.buffers import DraftEditor
from tidegate.sinks.reconciler import RECONCILED, reconcile_key
from tidegate.sinks.state import OpenFile, Timer, Writer, WriterState
from tidegate.sinks.watermark import Calendar
from tidegate.times import MINUTE_MS

# Enough for the longest step: publishing 1,024 MB.
_STEP_MAX_MS = 5 * MINUTE_MS
_TIMERS_A_STEP = 200

# The jobs below yield before each step, which lets `write` stop when time is short.
Steps = Iterator[None]


def write(rt: Runtime, task: Task) -> None:
    writer = Writer(
        rt, state.writer_key(task.name), WriterState(rt.now_ms()), Task("sink", task.name)
    )
    if writer.is_taken:
        return
    # A pipe that has left the project names itself, and is drained all the same.
    named = [task.detail] if task.detail not in ("", RECONCILED) else []
    pipes = sorted({*rt.project.pipes_into(task.name), *writer.state.backlogs, *named})
    comebacks: list[int] = []
    with writer.guarded():
        for _ in _work(writer, pipes, comebacks):
            if rt.remaining_ms() < _STEP_MAX_MS:
                comebacks.append(rt.now_ms())
                break
        writer.release(min(comebacks, default=None))
    if task.detail == RECONCILED:
        rt.table.write(Delete(reconcile_key(task.name)))


def _work(writer: Writer, pipes: list[str], comebacks: list[int]) -> Steps:
    held = writer.state
    if held.announcing:
        seals.finish_announcing(writer, held.announcing)
    if held.round:
        buffers.fold(writer, held.round.pipe)
    yield from _publish(writer)
    if calendar := watermark.calendar_of(writer.rt, writer.sink):
        while (verdict := watermark.judge(writer, calendar)).horizon_ms is not None:
            yield from _seal(writer, pipes, calendar, verdict.horizon_ms)
        comebacks.append(verdict.again_ms)
    # After the seal, whose fold may have set timers.
    yield from _roll(writer, pipes, comebacks)
    if held.sweep_ms is not None and held.sweep_ms <= writer.rt.now_ms():
        _sweep(writer)
    times = [held.sweep_ms, *(backlog.due_ms for backlog in held.backlogs.values())]
    comebacks += [time_ms for time_ms in times if time_ms is not None]


def _roll(writer: Writer, pipes: list[str], comebacks: list[int]) -> Steps:
    """Publish what has reached its size or its window, and revise periods with late records."""
    rt = writer.rt
    sink = rt.project.sinks.get(writer.sink)
    size_bytes = (sink.roll if sink else Roll()).size_bytes
    newest = {pipe: buffers.survey(writer, pipe) for pipe in pipes}
    timers = _first_timers(writer, 1)
    now_ms = rt.now_ms()
    if buffers.must_fold(writer.state, size_bytes, now_ms) or _any_due(timers, now_ms):
        yield from _fold_through(writer, newest)
        while _any_due(timers := _first_timers(writer, _TIMERS_A_STEP), now_ms):
            yield
            yield from _ring(writer, [timer for timer in timers if timer.at_ms <= now_ms])
    comebacks += [timer.at_ms for timer in timers[:1]]


def _first_timers(writer: Writer, limit: int) -> list[Timer]:
    found = stored.load_all(writer.rt.table, state.timers_of(writer.sink), Timer, limit=limit)
    return [timer.value for timer in found]


def _any_due(timers: list[Timer], now_ms: int) -> bool:
    return bool(timers) and timers[0].at_ms <= now_ms


def _ring(writer: Writer, timers: list[Timer]) -> Steps:
    names = [timer.draft for timer in timers if timer.draft]
    drafts = DraftEditor(writer).load(names)
    if len(drafts) < len(names):
        # Only a writer that has been overtaken sees a timer without its draft: this stops it.
        writer.commit()
    publisher.close_drafts(writer, [(name, drafts[name]) for name in names])
    yield from _publish(writer)
    for timer in timers:
        if timer.period:
            yield from _seal_period(writer, timer.period)


def _fold_through(writer: Writer, newest: dict[str, int]) -> Steps:
    for pipe, seq in newest.items():
        while writer.state.backlogs[pipe].folded_seq < seq:
            yield
            if writer.state.sweep_ms is None:
                writer.state.sweep_ms = writer.rt.now_ms() + blobs.STRAY_AFTER_MS
            buffers.fold(writer, pipe)
            yield from _publish(writer)
            if writer.state.backlogs[pipe].folded_seq < seq:
                buffers.survey(writer, pipe)


def _publish(writer: Writer) -> Steps:
    while writer.state.pending_files:
        yield
        publisher.publish_some(writer)


def _seal(writer: Writer, pipes: list[str], calendar: Calendar, horizon_ms: int) -> Steps:
    if not calendar.by_event_time:
        for pipe in pipes:
            log.raise_min_ingest(writer.rt, pipe, writer.sink, horizon_ms)
    yield from _fold_through(writer, {pipe: buffers.survey(writer, pipe) for pipe in pipes})
    for period in seals.periods_to_seal(writer, calendar, horizon_ms):
        yield from _seal_period(writer, period)
    writer.state.hold = None


def _seal_period(writer: Writer, period: Period) -> Steps:
    yield
    seals.cut_period(writer, period)
    yield from _publish(writer)
    seals.announce(writer, period)


def _sweep(writer: Writer) -> None:
    """Remove the chunks that crashes have left behind."""
    rt, prefix = writer.rt, state.chunk_prefix(writer.sink)
    listed = list(rt.objects.bucket().list(prefix))
    named = {
        prefix + chunk.name
        for draft in stored.load_all(rt.table, state.open_files_of(writer.sink), OpenFile)
        for chunk in draft.value.chunks
    }
    unnamed = blobs.strays(listed, named, rt.now_ms())
    # This proves that nobody has changed the drafts since we read them.
    writer.commit()
    rt.objects.bucket().delete(unnamed)
    again = len(unnamed) < len(listed)
    writer.state.sweep_ms = rt.now_ms() + blobs.STRAY_AFTER_MS if again else None
