"""Stores a `sql` node's result as one object, which replaces the one before it atomically.

Its stamp is in its Parquet footer. So the two change together, other readers of the directory see
nothing but the result, and deleting the object frees the directory.
"""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tidegate.backends.ports import MissingObjectError, ObjectInfo
from tidegate.events import exact_json
from tidegate.lake.paths import SINK_OBJECT
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.nodes import keys
from tidegate.workflows.nodes.contract import Attempt, NodeError
from tidegate.workflows.nodes.locations import Location, write_directory
from tidegate.workflows.nodes.sql.ownership import Stamp, has_claim, is_newer, rival
from tidegate.workflows.nodes.supervision import Supervisor
from tidegate.workflows.runs.control import TRIES_MAX
from tidegate.workflows.runs.ids import COUNTED
from tidegate.workflows.runs.scopes import view_of
from tidegate.workflows.runs.state import Run
from tidegate.workflows.runs.store import graph_of, load_run
from tidegate.workflows.runs.values import objects_prefix, read_json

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
        self._runs = runs = _with_callers(rt, supervisor.attempt.run_id)
        self._schedule = graph_of(rt, runs[0]).schedule if runs else None
        self._own = _stamp(rt, supervisor.attempt, runs)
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
        private_key = _private_prefix(self._own.run) + _digest(self._directory)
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
        if self._supervisor.attempt.cancelled():
            raise NodeError("killed")


def private_results(
    rt: Runtime, run_id: str, directories: Iterable[Location]
) -> dict[Location, str]:
    """Finds the state bucket's copies of the results that this run could not put in place."""
    runs = _with_callers(rt, run_id)
    prefix = _private_prefix(runs[0].id if runs else run_id)
    kept = {info.key for info in rt.objects.state.list(prefix)}
    return {each: key for each in directories if (key := prefix + _digest(each)) in kept}


def _private_prefix(run_id: str) -> str:
    return f"{objects_prefix(run_id)}results/"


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


def _with_callers(rt: Runtime, run_id: str) -> list[Run]:
    """The run and those that called it, outermost first."""
    runs, run = [], load_run(rt, run_id)
    while run:
        runs.append(run)
        run = load_run(rt, run.caller.run) if run.caller else None
    return runs[::-1]


def _stamp(rt: Runtime, attempt: Attempt, runs: list[Run]) -> Stamp:
    stamp = Stamp(
        project=rt.project.name,
        node=(attempt.workflow, *(runs[-1].loop_path if runs else ()), attempt.name),
        run=attempt.run_id,
        time_ms=attempt.scheduled_ms,
    )
    if not runs:
        return stamp
    top, callers, arguments, attempts = runs[0], [], [], []
    for parent, child in pairwise(runs):
        assert child.caller
        attempts.append((child.caller.node, child.caller.attempt))
        if child.kind == "loop":
            arguments.append(read_json(rt, child.item)[0])
        else:
            name = graph_of(rt, parent).names[child.caller.node]
            callers.append((parent.workflow, *parent.loop_path, name))
            arguments.append(sorted(read_json(rt, child.params).items()))
    return replace(
        stamp,
        callers=tuple(callers),
        arguments=hashlib.sha256(exact_json.dumps(arguments)).hexdigest()[:16] if arguments else "",
        run=top.id,
        attempt=attempts[0] if attempts else (),
        # A future `--at` must not block the schedule's results until then.
        time_ms=min(top.scheduled_ms, top.created_ms) if top.kind == "manual" else top.scheduled_ms,
        is_event=top.kind == "event",
        rank=top.rank if top.kind in COUNTED else 0,
    )
