"""Stores a `sql` node's result as one object, which replaces the one before it atomically.

Its stamp is in its Parquet footer. So the two change together, other readers of the directory see
nothing but the result, and deleting the object frees the directory.
"""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tidegate.backends.ports import MissingObjectError, ObjectInfo
from tidegate.lake.paths import SINK_OBJECT
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.nodes import keys
from tidegate.workflows.nodes.contract import NodeError
from tidegate.workflows.nodes.locations import Location, write_directory
from tidegate.workflows.nodes.sql.ownership import Stamp, has_claim, is_newer, rival
from tidegate.workflows.nodes.sql.stamps import (
    outermost_id,
    private_prefix,
    require_current,
    stamp_of,
    with_callers,
)
from tidegate.workflows.nodes.supervision import Supervisor
from tidegate.workflows.runs.control import TRIES_MAX
from tidegate.workflows.runs.scopes import view_of
from tidegate.workflows.runs.store import graph_of

# The footer's metadata comes last, but for the writer's name and three bytes a column.
_TAIL_BYTES = 256 * 1024
_STAMP = re.compile(rb"tidegate-stamp\(([A-Za-z0-9+/=]+)\)")


class Write:
    """One `write`. It raises `NodeError`, first or in `store`, if the directory is another's."""

    def __init__(self, supervisor: Supervisor, directory: Location) -> None:
        rt = supervisor.rt
        self._supervisor, self._directory = supervisor, directory
        self._bucket = rt.objects.bucket(directory.bucket)
        self._key = directory.key + keys.RESULT_NAME
        self._runs = runs = with_callers(rt, supervisor.attempt.run_id)
        self._schedule = graph_of(rt, runs[0]).schedule if runs else None
        self._own = stamp_of(rt, supervisor.attempt, runs)
        _, found = self._current()
        self._old_parts = self._further_parts()
        stamp = replace(self._own, has_old_parts=bool(self._old_parts))
        if runs and runs[0].kind == "manual" and runs[0].params:
            # `--param day=...` may have chosen any time's directory, which that time must keep.
            stamp = replace(stamp, time_ms=found.time_ms if found else 0)
        self.footer_text = f"tidegate-stamp({b64encode(msgspec.json.encode(stamp)).decode()})"

    def store(self, result: Path) -> str | None:
        """Stores the result, or keeps it for this run alone and names the newer run there."""
        state = self._supervisor.rt.objects.state
        private_key = private_prefix(self._own.run) + _digest(self._directory)
        for _ in range(TRIES_MAX):
            current, found = self._current()
            chunks = self._chunks(result)
            if found and self._is_superseded_by(found):
                state.delete([private_key])  # an earlier attempt's
                state.create(private_key, chunks)
                return found.run
            if (
                self._bucket.replace(self._key, chunks, current.etag)
                if current
                else self._bucket.create(self._key, chunks)
            ):
                # A crash just before this leaves parts that `read` knows to be old.
                self._bucket.delete(self._old_parts)
                state.delete([private_key])
                return None
        raise NodeError(f"others keep writing to {self._directory}; rerun this node")

    def _current(self) -> tuple[ObjectInfo | None, Stamp | None]:
        """The result that is there now."""
        current = self._bucket.head(self._key)
        if current is None:
            return None, None
        found = None  # also for an object of the first release, or of another tool
        with suppress(MissingObjectError):
            found = _stamp_in(self._bucket.get(self._key, max(0, current.size_bytes - _TAIL_BYTES)))
        if found is None and self._schedule:
            # Release 0.1 left no stamp, so the time of writing stands for the run's.
            run = f"the one that wrote it at {iso(current.modified_ms)}"
            return current, replace(self._own, run=run, time_ms=current.modified_ms, rank=0)
        project = self._supervisor.rt.project
        if found and (other := rival(project, self._directory, found, self._own)):
            raise NodeError(
                f"{self._directory} holds the result of {other}, written by {found.run}; "
                f"give each a directory of its own, or delete {self._bucket.locate(self._key)}"
            )
        return current, found

    def _is_superseded_by(self, found: Stamp) -> bool:
        is_manual = bool(self._runs) and self._runs[0].kind == "manual"
        return is_newer(found, self._own, self._schedule) and has_claim(
            found, self._own, self._schedule if is_manual else None, self._writes_here_at
        )

    def _writes_here_at(self, time_ms: int) -> bool:
        """Whether this node, as it is in this run, would have this directory at that time."""
        rt, attempt = self._supervisor.rt, self._supervisor.attempt
        if not self._runs:
            return True
        run = replace(self._runs[-1], scheduled_ms=time_ms)
        graph = graph_of(rt, run)
        scope, _ = view_of(rt, run, graph, graph.index[attempt.name], Secrets())
        return write_directory(rt.project, str(attempt.node.write), scope) == self._directory

    def _further_parts(self) -> list[str]:
        """Lists an earlier result's other parts. Nothing else there is ever deleted."""
        parts, others = [], []
        for info in self._bucket.list(self._directory.key):
            name = info.key.removeprefix(self._directory.key)
            is_data = not keys.is_work_file(name)
            if keys.PART_NAME.fullmatch(name):
                parts.append(info.key)
            elif SINK_OBJECT.search(name) or (is_data and keys.format_of(name) == "parquet"):
                raise NodeError(
                    f"{self._directory} holds {name}, which readers would take for part of this "
                    "node's result; write to a directory of its own, or move that object away"
                )
            elif is_data:
                others.append(name)
        if others:
            self._supervisor.log.say(
                f"{self._directory} also holds {len(others)} other objects, such as {others[0]}, "
                "which are left as they are"
            )
        return [key for key in parts if key != self._key]

    def _chunks(self, result: Path) -> Iterator[bytes]:
        with result.open("rb") as file:
            while chunk := file.read(MB):
                self._supervisor.check()
                yield chunk
        # Asked after the etag was read. So a successor has either ended this attempt by now, or
        # writes later, and then the etag is wrong or the successor replaces this result.
        require_current(self._supervisor.rt, self._supervisor.attempt, self._runs)


def private_results(
    rt: Runtime, run_id: str, directories: Iterable[Location]
) -> dict[Location, str]:
    """Finds the state bucket's copies of the results that this run could not put in place."""
    prefix = private_prefix(outermost_id(rt, run_id))
    kept = {info.key for info in rt.objects.state.list(prefix)}
    return {each: key for each in directories if (key := prefix + _digest(each)) in kept}


def _digest(directory: Location) -> str:
    return hashlib.sha256(str(directory).encode()).hexdigest()[:32]


def _stamp_in(tail: bytes) -> Stamp | None:
    """Reads the end of a Parquet file, whose last eight bytes give its footer's length."""
    footer = tail[-8 - int.from_bytes(tail[-8:-4], "little") :]
    # The last, since the footer's statistics hold values of the rows.
    for text in _STAMP.findall(footer)[-1:]:
        with suppress(ValueError):
            return msgspec.json.decode(b64decode(text), type=Stamp)
    return None


def has_old_parts(result: Path) -> bool:
    """Whether this copy of a result has replaced any further parts that lie beside it."""
    with result.open("rb") as file:
        file.seek(max(0, result.stat().st_size - _TAIL_BYTES))
        stamp = _stamp_in(file.read())
    return bool(stamp and stamp.has_old_parts)
