"""A polled source. Its reader fixes the ends and passes them, so only the table is read here."""

from tidegate.connectors.poller_state import read_poller
from tidegate.connectors.probe import EndOffsets, Probe
from tidegate.project.sources import Source
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso


class PollerProbe(Probe):
    def __init__(self, rt: Runtime, pipe: str, source: Source) -> None:
        self._rt = rt
        self._pipe = pipe
        self._type = source.type

    def end_offsets(self) -> EndOffsets:
        return EndOffsets(self._rt.now_ms())

    def behind(self, ends: EndOffsets, first: EndOffsets) -> list[str]:
        poller = read_poller(self._rt, self._pipe).value
        if poller.progress.finished or poller.progress.caught_up_ms >= ends.at_ms:
            return []
        if poller.problem:
            return [f"its poller is not reading: {poller.problem}"]
        return [f"its poller has not read all that {self._type} held at {iso(ends.at_ms)}"]
