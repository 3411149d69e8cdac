"""The last success and the last failure of reading a source, and of taking its records in."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.errors import TidegateError, UnavailableError, UsageError
from tidegate.journal.log import Head, read_head
from tidegate.journal.stops import PipeStoppedError
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS, SECOND_MS

# A queue offers a refused message again within 12 minutes, so by this time it has gone.
_FAILURE_LASTS_MS = 15 * MINUTE_MS
_NOTED_EVERY_MS = 10 * SECOND_MS
_ERROR_MAX_CHARACTERS = 1000


class Attempts(msgspec.Struct, frozen=True):
    success_ms: int = 0
    error: str = ""  # the last, which is kept after a success
    error_ms: int = 0
    failing_since_ms: int = 0

    def succeeded(self, now_ms: int) -> "Attempts":
        return replace(self, success_ms=max(now_ms, self.success_ms), failing_since_ms=0)

    def failed(self, now_ms: int, error: str) -> "Attempts":
        since_ms = self.failing_since_ms or now_ms
        return Attempts(self.success_ms, error[:_ERROR_MAX_CHARACTERS], now_ms, since_ms)


def intake_attempts(rt: Runtime, pipe: str, head: Head) -> Attempts:
    """A success costs no write here, since the head has its time."""
    noted = stored.load_or(rt.table, _key(pipe), Attempts()).value
    if head.received_ms > noted.error_ms or rt.now_ms() > noted.error_ms + _FAILURE_LASTS_MS:
        return noted.succeeded(head.received_ms)
    return replace(noted, success_ms=head.received_ms)


@contextmanager
def noting_failure(rt: Runtime, pipe: str) -> Iterator[None]:
    """Around a deployed function's intake. Lambda's own record of a failure gives no cause."""
    try:
        yield
    except (PipeStoppedError, UsageError):
        raise
    except Exception as error:
        if rt.live and not rt.is_local:
            with suppress(UnavailableError):
                _note(rt, pipe, error)
        raise


def _note(rt: Runtime, pipe: str, error: Exception) -> None:
    # The text of an unexpected error may hold a payload.
    is_ours = isinstance(error, TidegateError)
    cause = str(error) if is_ours else f"{type(error).__name__}, whose traceback is in the logs"
    before = intake_attempts(rt, pipe, read_head(rt, pipe).value)
    if rt.now_ms() >= before.error_ms + _NOTED_EVERY_MS or not before.failing_since_ms:
        after = before.failed(rt.now_ms(), f"intake failed: {cause}")
        # A crash just before this loses one note; the source delivers the batch again.
        rt.table.write(stored.put(_key(pipe), after))


def _key(pipe: str) -> Key:
    return Key("intake-failures", pipe)
