"""Every alert is raised here."""

from contextlib import suppress
from typing import Literal

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Key
from tidegate.errors import UnavailableError
from tidegate.runtime.invocation import Runtime
from tidegate.times import HOUR_MS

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
]


def alert(rt: Runtime, kind: Kind, subject: str, message: str, *, occasion: str = "") -> None:
    """Tell the project's `alerts`. Calls with one subject and `occasion` are about one event."""
    rt.services.alert(subject, message)


def alert_hourly(rt: Runtime, kind: Kind, subject: str, message: str) -> None:
    """Send an alert, unless one with this subject went out within the hour. It never raises."""
    now_ms = rt.now_ms()
    with suppress(ConflictError, UnavailableError):
        quiet_until = stored.load_or(rt.table, Key(f"alert#{subject}"), 0)
        if quiet_until.value <= now_ms:
            until_ms = now_ms + HOUR_MS
            # A crash just after this loses one alert; what it was about is still in `stats`.
            rt.table.write(
                stored.put(quiet_until.key, until_ms, quiet_until.version, expires_ms=until_ms)
            )
            alert(rt, kind, subject, message)
