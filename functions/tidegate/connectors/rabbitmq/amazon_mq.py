"""Keeps a batch from Amazon MQ in hand while it cannot be taken in.

Lambda offers a refused batch again at once, and a quorum queue drops a message at its twentieth
delivery. Held for a whole invocation each time, a message lasts over four hours, not seconds.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from tidegate.errors import UsageError
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS

T = TypeVar("T")

_PAUSE_MAX_S = 16
_LAST_TRY_MS = MINUTE_MS


def keep_trying(
    rt: Runtime, take: Callable[[], T], sleep: Callable[[float], None] = time.sleep
) -> T:
    pause_s = 1
    while True:
        try:
            return take()
        except Exception as error:
            if isinstance(error, UsageError) or rt.remaining_ms() < _LAST_TRY_MS:
                raise
        sleep(pause_s)
        pause_s = min(2 * pause_s, _PAUSE_MAX_S)
