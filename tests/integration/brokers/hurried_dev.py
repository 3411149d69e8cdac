"""What `tidegate dev` runs, on a fast clock, and with a catalog that stalls when it is told to.

A sink rolls at most once a minute, which here takes a second or two.
"""

import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tidegate_ops.local.dev import Dev
from tidegate_ops.local.host import Host
from tidegate_ops.local.watcher import Watcher
from tidegate_ops.project_file import load_project

_SPEED = 40
_BEAT_S = 0.2


class FastClock(NamedTuple):
    since_s: float

    def now_ms(self):
        return int(1000 * (self.since_s + (time.time() - self.since_s) * _SPEED))


class StallingCatalog(NamedTuple):
    real: Any
    root: Path

    def get(self, name):
        return self.real.get(name)

    def put(self, *arguments):
        self._stall_if_told("before")
        self.real.put(*arguments)
        self._stall_if_told("after")

    def _stall_if_told(self, moment):
        if (self.root / f"stall-{moment}").exists():
            (self.root / "stalled").touch()
            threading.Event().wait()


def main(root, since_s):
    host = Host(load_project(root), root, FastClock(since_s), live=True)
    host.base = replace(host.base, catalog=StallingCatalog(host.base.catalog, root))
    dev = Dev(host, Watcher(root), print)
    dev.start()
    while True:
        dev.beat()
        time.sleep(_BEAT_S)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
