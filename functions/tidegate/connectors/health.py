"""Whether each pipe's source is being read. A broken one must never look like a quiet one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tidegate.connectors import mappings
from tidegate.connectors.attempts import Attempts, intake_attempts
from tidegate.connectors.connector import is_mapped
from tidegate.connectors.mappings import Observation
from tidegate.connectors.poller_state import Poller, is_polled, read_poller
from tidegate.errors import TidegateError
from tidegate.journal.log import read_head
from tidegate.observability import about, count, logger
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS, SECOND_MS, iso

State = Literal["ok", "failing", "stopped", "unknown"]

# A poller checks in every few seconds, and a killed one is replaced within two minutes.
_SILENCE_MAX_MS = 5 * MINUTE_MS
# Failures that end sooner, as in a broker's restart, raise no alert.
_ALERT_AFTER_MS = 30 * SECOND_MS


class Health(NamedTuple):
    state: State
    attempts: Attempts
    lag_ms: int | None  # how long the oldest unread record may have waited
    backlog: int | None  # how many records are unread


def health_of(rt: Runtime, pipe: str) -> Health:
    """Reads only the table."""
    head, now_ms = read_head(rt, pipe).value, rt.now_ms()
    source = rt.project.pipe(pipe).source
    poller = read_poller(rt, pipe).value if is_polled(rt, source) else None
    is_stopped = head.disabled
    if poller and not poller.progress.finished:
        reading, progress = poller.attempts, poller.progress
        lag_ms = max(0, now_ms - progress.caught_up_ms) if progress.caught_up_ms else None
        backlog = progress.backlog
        if _is_silent(poller, now_ms):
            # On a laptop that only means that `dev` is not running.
            is_stopped = is_stopped or not rt.live
            reading = _silent(poller, now_ms) if rt.live else reading
    else:
        seen = mappings.read_observation(rt, pipe).value if is_mapped(source) else Observation()
        reading, lag_ms, backlog = seen.attempts, seen.lag_ms, seen.backlog
    attempts = _joined(reading, intake_attempts(rt, pipe, head))
    if head.blocked and not head.disabled:
        return Health("failing", attempts.failed(now_ms, head.blocked), lag_ms, backlog)
    return Health(_state(attempts, is_stopped), attempts, lag_ms, backlog)


def _is_silent(poller: Poller, now_ms: int) -> bool:
    return bool(poller.project) and now_ms > _last_sign_ms(poller) + _SILENCE_MAX_MS


def _last_sign_ms(poller: Poller) -> int:
    return max(poller.next_ms, poller.attempts.success_ms, poller.attempts.error_ms)


def _silent(poller: Poller, now_ms: int) -> Attempts:
    since_ms = _last_sign_ms(poller)
    error = (
        f"its poller has been silent since {iso(since_ms)}; "
        "look in the logs for a crash, or run `tidegate doctor`"
    )
    return poller.attempts.failed(since_ms, error).failed(now_ms, error)


def _joined(reading: Attempts, intake: Attempts) -> Attempts:
    """While intake fails, its error is the cause of the mapping's."""
    failing = [each for each in (intake, reading) if each.failing_since_ms]
    shown = failing[0] if failing else max(intake, reading, key=lambda each: each.error_ms)
    read_ms = 0 if intake.failing_since_ms else reading.success_ms
    return replace(
        shown,
        success_ms=max(read_ms, intake.success_ms),
        error_ms=max((each.error_ms for each in failing), default=shown.error_ms),
        failing_since_ms=min((each.failing_since_ms for each in failing), default=0),
    )


def _state(attempts: Attempts, is_stopped: bool) -> State:
    if is_stopped:
        return "stopped"
    if attempts.failing_since_ms:
        return "failing"
    return "ok" if attempts.success_ms else "unknown"


def failures(rt: Runtime, pipes: list[str]) -> list[str]:
    """A reason for each of these pipes whose source is known to be failing."""
    found = {pipe: health_of(rt, pipe) for pipe in pipes if rt.live}
    return [
        f"pipe {pipe}: its source is failing: {health.attempts.error}"
        for pipe, health in found.items()
        if health.state == "failing"
    ]


def monitor(rt: Runtime) -> None:
    """Run by the tick: observes each mapping, and alerts on each source that keeps failing."""
    if not rt.live:
        return
    consumers: dict[str, str] = {}
    if mapped := [name for name, pipe in rt.project.pipes.items() if is_mapped(pipe.source)]:
        with _outage_logged():
            consumers = rt.services.consumers(mapped)
    for pipe in rt.project.pipes:
        with about(pipe=pipe):
            if pipe in consumers:
                with _outage_logged():
                    mappings.observe(rt, pipe, consumers[pipe])
            _alert_if_failing(rt, pipe)


@contextmanager
def _outage_logged() -> Iterator[None]:
    try:
        yield
    except TidegateError as error:
        logger.warning("A mapping's state is not known", reason=str(error))
        count(Outages=1)


def _alert_if_failing(rt: Runtime, pipe: str) -> None:
    state, attempts, *_ = health_of(rt, pipe)
    if state != "failing":
        return
    is_blocked = bool(read_head(rt, pipe).value.blocked)
    is_lasting = attempts.error_ms >= attempts.failing_since_ms + _ALERT_AFTER_MS
    if is_lasting or is_blocked:
        count(FailingSources=1)
    # A pipe sends its own alert as it blocks.
    if is_lasting and not is_blocked:
        alert_hourly(
            rt,
            "source_failing",
            f"Pipe {pipe} cannot read its source",
            f"Since {iso(attempts.failing_since_ms)}: {attempts.error}. "
            "Its sinks seal nothing until it reads again, or is disabled.",
        )
