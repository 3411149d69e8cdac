"""Reads the lake as it is at one moment, though a replay or an erase may be changing it."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TypeVar

from tidegate.backends.ports import MissingObjectError, ObjectInfo
from tidegate.backends.stored import decode
from tidegate.lake.codecs import CODECS
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import state
from tidegate.sinks.rewrites import SWAPS
from tidegate.sinks.state import Switch, WriterState
from tidegate.workflows.nodes.contract import NodeError

T = TypeVar("T")

_LENGTH_BYTES = 8


def read_whole(list_and_fetch: Callable[[], T]) -> T:
    """It starts again if an object has gone since it was listed, unless it is still listed."""
    missed = set()
    while True:
        try:
            return list_and_fetch()
        except MissingObjectError as error:
            if str(error) in missed:
                raise
            missed.add(str(error))


def spooled(read: Callable[[], Iterator[bytes]], check: Callable[[], object]) -> Iterator[bytes]:
    """What a caller has been given cannot be taken back, so it is all put on the disk first.

    What does not fit there is streamed after it.
    """
    codec, room_bytes = CODECS["zstd"], shutil.disk_usage(tempfile.gettempdir()).free // 4
    with tempfile.TemporaryFile() as file:

        def fill() -> Iterator[bytes]:
            file.truncate(file.seek(0))
            for chunk in (chunks := read()):
                check()
                packed = codec.compress(chunk)
                file.write(len(packed).to_bytes(_LENGTH_BYTES) + packed)
                if file.tell() >= room_bytes:
                    break
            return chunks

        rest = read_whole(fill)
        file.seek(0)
        for length in iter(partial(file.read, _LENGTH_BYTES), b""):
            yield b"".join(codec.decompress([file.read(int.from_bytes(length))]))
    with or_rerun():
        yield from rest


@contextmanager
def or_rerun() -> Iterator[None]:
    """Around a read that cannot start again, since some of its rows have been given."""
    try:
        yield
    except MissingObjectError as error:
        raise NodeError(f"{error}; if a replay or an erase has taken it, rerun the node") from None


def listing(rt: Runtime, bucket: str | None, prefix: str, limit: int) -> list[ObjectInfo]:
    """Of a replay's old objects and its new ones, it has only those that the sink's views have."""
    sinks = [name for name, s in rt.project.sinks.items() if s.bucket == bucket and not s.table]
    after = _writers(rt, sinks)
    while True:
        before, listed = after, list(islice(rt.objects.bucket(bucket).list(prefix), limit))
        hidden = {key for sink in before for key in _hidden(rt, sink, before[sink].switch)}
        after = _writers(rt, sinks)
        if _marks(before) == _marks(after):
            # These have left the catalog, and have yet to leave the bucket.
            hidden.update(o.key for w in after.values() if w.rewrite for o in w.rewrite.to_delete)
            return listed if len(listed) == limit else [o for o in listed if o.key not in hidden]


def _writers(rt: Runtime, sinks: list[str]) -> dict[str, WriterState]:
    keys = {state.writer_key(sink): sink for sink in sinks}
    found = rt.table.get_many(list(keys)) if keys else {}
    return {keys[key]: decode(item.body, WriterState) for key, item in found.items()}


def _marks(writers: dict[str, WriterState]) -> dict[str, tuple[Switch | None, int]]:
    return {sink: (w.switch, w.generation) for sink, w in writers.items() if w.generation}


def _hidden(rt: Runtime, sink: str, switch: Switch | None) -> Iterator[str]:
    """In this order, as one transaction turns a swap into an entry of the catalog."""
    if switch:
        added = (each for swap in SWAPS.values(rt, sink) for each in swap.added)
        yield from (each.published.key for each in added if switch.hides(each.id))
        listed = state.OBJECTS.query(rt, sink)
        yield from (each.value.key for each in listed if switch.hides(each.key.sort))
