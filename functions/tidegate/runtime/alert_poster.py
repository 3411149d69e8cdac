"""The worker that posts the stored alerts to the webhook, oldest first."""

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import TRANSACTION_MAX_WRITES, Delete, Key, Task
from tidegate.observability import logger
from tidegate.runtime.alerts import INBOX, Alert
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.leases import FencedLease, Lease
from tidegate.runtime.tasks import enqueue
from tidegate.runtime.webhook import PostError, post
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, iso

TRIED_FOR_MS = DAY_MS
WAITING_MAX = 50

_KEY = Key("alerts")
_BACKOFF_MIN_MS = 5 * SECOND_MS
_BACKOFF_MAX_MS = 15 * MINUTE_MS
_RETRY_AFTER_MAX_MS = HOUR_MS
_TELL_AFTER_MS = 15 * MINUTE_MS
# Slack takes one message a second, and short bursts.
_BURST = 10
_POST_MIN_MS = 25 * SECOND_MS


class Backlog(msgspec.Struct):
    """The alerts that wait, and how the webhook has been doing."""

    lease: Lease | None = None
    waiting: list[Alert] = []
    missed: dict[str, int] = {}  # by kind, those that will never be posted
    next_ms: int = 0  # nothing is posted before this
    error: str = ""  # of the last post, if it failed
    failing_since_ms: int = 0
    has_told: bool = False  # the topic, that the webhook is failing

    def add(self, alert: Alert) -> None:
        """A flood of one kind does not keep out the first of another."""
        same_kind = [each for each in self.waiting if each.kind == alert.kind]
        if alert.is_hourly and any(each.subject == alert.subject for each in same_kind):
            return
        if len(self.waiting) < WAITING_MAX or not same_kind:
            self.waiting.append(alert)
        else:
            self._miss(alert)

    def expire(self, now_ms: int) -> None:
        while self.waiting and self.waiting[0].raised_ms + TRIED_FOR_MS <= now_ms:
            self._miss(self.waiting.pop(0))

    def posted(self, now_ms: int) -> None:
        del self.waiting[0]
        self.error, self.failing_since_ms, self.has_told = "", 0, False
        if self.missed and not self.waiting:
            counts = ", ".join(f"{amount:,} {kind}" for kind, amount in sorted(self.missed.items()))
            message = (
                f"By kind: {counts}. Too many came at once, or the webhook did not take them. "
                "Each is in the logs."
            )
            self.waiting = [Alert("alerts_missed", "Some alerts were not posted", message, now_ms)]
            self.missed = {}

    def failed(self, error: PostError, now_ms: int) -> None:
        self.error, self.failing_since_ms = str(error), self.failing_since_ms or now_ms
        if error.is_final:
            self._miss(self.waiting.pop(0))
            return
        # Waiting as long as it has been failing doubles each wait.
        backoff_ms = min(max(now_ms - self.failing_since_ms, _BACKOFF_MIN_MS), _BACKOFF_MAX_MS)
        self.next_ms = now_ms + max(backoff_ms, min(error.wait_ms, _RETRY_AFTER_MAX_MS))

    def _miss(self, alert: Alert) -> None:
        self.missed[alert.kind] = self.missed.get(alert.kind, 0) + 1


def read_backlog(rt: Runtime) -> Backlog:
    return stored.load_or(rt.table, _KEY, Backlog()).value


def post_waiting(rt: Runtime, task: Task) -> None:
    fenced = FencedLease(rt, _KEY, Backlog(), task)
    if fenced.is_taken:
        return
    backlog = fenced.state
    with fenced.guarded():
        backlog.expire(rt.now_ms())
        _drain_inbox(fenced)
        _post_burst(fenced)
        fenced.release(max(backlog.next_ms, rt.now_ms()) if backlog.waiting else None)
    # A task that came while we held the lease was dropped.
    if any(rt.table.query(INBOX, limit=1)):
        enqueue(rt, task)


def _drain_inbox(fenced: FencedLease[Backlog]) -> None:
    limit = TRANSACTION_MAX_WRITES - 1
    if items := list(stored.load_all(fenced.rt.table, INBOX, Alert, limit=limit)):
        for item in items:
            fenced.state.add(item.value)
        fenced.commit(*(Delete(item.key) for item in items))


def _post_burst(fenced: FencedLease[Backlog]) -> None:
    rt, backlog = fenced.rt, fenced.state
    for _ in range(_BURST):
        if not backlog.waiting or backlog.next_ms > rt.now_ms() or rt.remaining_ms() < _POST_MIN_MS:
            return
        # This also records the last post. A crash just before it has that one posted again.
        fenced.commit()
        try:
            post(rt, backlog.waiting[0])
        except PostError as error:
            logger.warning("An alert was not posted", reason=str(error))
            backlog.failed(error, rt.now_ms())
            _tell_topic(rt, backlog, error)
        else:
            backlog.posted(rt.now_ms())
    backlog.next_ms = max(backlog.next_ms, rt.now_ms() + _BURST * SECOND_MS)


def _tell_topic(rt: Runtime, backlog: Backlog, error: PostError) -> None:
    """Once for each outage. Only `sns` or `email` can carry this alert."""
    is_lasting = rt.now_ms() >= backlog.failing_since_ms + _TELL_AFTER_MS
    if (is_lasting or error.is_final) and not backlog.has_told:
        backlog.has_told = True
        message = f"Since {iso(backlog.failing_since_ms)}: {error}."
        rt.services.alert("The alerts webhook is failing", message)
