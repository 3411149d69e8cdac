"""The wall clock, and one that moves only when told."""

import time
from dataclasses import dataclass


class WallClock:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000


@dataclass
class ManualClock:
    time_ms: int

    def now_ms(self) -> int:
        return self.time_ms

    def move_to(self, time_ms: int) -> None:
        self.time_ms = max(self.time_ms, time_ms)
