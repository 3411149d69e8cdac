"""Alerts about things that can happen many times a second."""

from contextlib import suppress

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Key
from tidegate.errors import UnavailableError
from tidegate.runtime.invocation import Runtime
from tidegate.times import HOUR_MS


def alert_hourly(rt: Runtime, subject: str, message: str) -> None:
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
            rt.services.alert(subject, message)
