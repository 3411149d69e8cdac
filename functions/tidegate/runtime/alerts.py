"""Every alert is raised here. One for the webhook is only stored, so no caller waits for it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Due, Key, Put, Task
from tidegate.errors import UnavailableError
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import DAY_MS, HOUR_MS

# Users route by these, so they do not change.
Kind = Literal[
    "run_failed",
    "deadline_missed",
    "pipe_blocked",
    "source_failing",
    "records_quarantined",
    "records_invalid",
    "records_lost",
    "dead_letters",
    "data_at_risk",
    "data_stranded",
    "sink_failing",
    "sink_gap",
    "seal_overdue",
    "widening_failed",
    "upkeep_failing",
    "repair_failing",
    "alarm",
    "alerts_missed",
]

INBOX = "alerts-inbox"
POST = Task("alerts", "webhook")

# Slack advises at most 4,000 characters. It also keeps the poster's state within one item.
_MESSAGE_MAX_BYTES = 3000
_REMEMBERED_MS = 2 * DAY_MS


class Alert(msgspec.Struct, frozen=True):
    kind: str
    subject: str
    message: str
    raised_ms: int
    is_hourly: bool = False


def alert(
    rt: Runtime, kind: Kind, subject: str, message: str, *, occasion: str = "", hourly: bool = False
) -> None:
    """Tell the project's `alerts`. If that raises `UnavailableError`, call again.

    The webhook gets one message for all calls with one subject and `occasion`, by default the
    message. With `hourly`, nobody hears of one subject twice within the hour.
    """
    raised = Alert(kind, subject, message, rt.now_ms(), hourly)
    if hourly:
        if not _store_once(rt, raised, Key(f"alert#{subject}"), HOUR_MS):
            return
    elif _has_webhook(rt):
        identity = hashlib.sha256((occasion or message).encode(errors="replace")).hexdigest()[:32]
        _store_once(rt, raised, Key(f"alert#{subject}", identity), _REMEMBERED_MS)
    # A crash just before this loses an hourly alert for the topic, but not for the webhook.
    rt.services.alert(subject, message)


def alert_hourly(rt: Runtime, kind: Kind, subject: str, message: str) -> None:
    """For work that must go on. It never raises: after an outage, the next such call alerts."""
    with suppress(UnavailableError):
        alert(rt, kind, subject, message, hourly=True)


def commit_with_alert(
    rt: Runtime, commit: Callable[..., object], kind: Kind, subject: str, message: str
) -> None:
    """For a change that is made only once. `commit(*writes)` stores it and the alert, at once."""
    _store(rt, commit, Alert(kind, subject, message, rt.now_ms()))
    rt.services.alert(subject, message)


def _has_webhook(rt: Runtime) -> bool:
    webhook = rt.project.webhook
    return webhook is not None and rt.services.may_post_to(webhook)


def _store_once(rt: Runtime, raised: Alert, key: Key, quiet_ms: int) -> bool:
    """False if an alert with this key was raised less than `quiet_ms` ago."""
    quiet_until = stored.load_or(rt.table, key, 0)
    if quiet_until.value > raised.raised_ms:
        return False
    until_ms = raised.raised_ms + quiet_ms
    mark = stored.put(key, until_ms, quiet_until.version, expires_ms=until_ms)
    try:
        _store(rt, lambda *writes: rt.table.write(mark, *writes), raised)
    except ConflictError:
        if stored.load_or(rt.table, key, 0).value <= raised.raised_ms:
            raise UnavailableError("an alert lost a race, and was not stored; try again") from None
        return False
    return True


def _store(rt: Runtime, commit: Callable[..., object], raised: Alert) -> None:
    if _has_webhook(rt):
        commit(_in_inbox(rt, raised))
        enqueue(rt, POST)
    else:
        commit()


def _in_inbox(rt: Runtime, raised: Alert) -> Put:
    whole = raised.message.encode(errors="replace")
    message = whole[:_MESSAGE_MAX_BYTES].decode(errors="ignore")
    message += "..." if len(whole) > _MESSAGE_MAX_BYTES else ""
    key = Key(INBOX, f"{raised.raised_ms:015d}#{rt.unique_name()}")
    short = msgspec.structs.replace(raised, message=message)
    return stored.put(key, short, due=Due(raised.raised_ms, POST))
