"""`logs --follow`: prints a node's log as it grows. It only watches, and runs nothing itself."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidegate.backends.ports import RefusedError
from tidegate.errors import TidegateError, UnavailableError
from tidegate.operations import logs, runs
from tidegate.operations.logs import Attempt, ChildRun
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.runs.ids import parse_id
from tidegate_ops.cli.output import print_json, say, warn
from tidegate_ops.cli.run_views import attempt_heading, reason_lines
from tidegate_ops.cli.session import Session
from tidegate_ops.local.host import STORE_FOLDER
from tidegate_ops.local.presence import is_anything_running

_POLL_S = 0.5
_FAILED_POLLS_MAX = 60


class _Piece(NamedTuple):
    """An attempt has begun, printed or ended. Its `log` has only what is new."""

    run: str
    node: str
    label: str  # empty for the node that was asked for
    attempt: Attempt
    is_first: bool


def follow_log(
    session: Session,
    run_id: str,
    node: str,
    pause: Callable[[], None] = lambda: time.sleep(_POLL_S),
) -> bool:
    """Returns whether the node succeeded or was skipped."""
    reader, printer = _Reader(run_id, node), _Printer(session.as_json)
    failed_polls, was_idle, has_explained = 0, False, False
    try:
        while True:
            # Before the read, so that the read sees all that was done until then.
            is_idle = bool(session.host) and not is_anything_running(session.rt.root / STORE_FOLDER)
            try:
                for piece in reader.read(session.rt):
                    printer.show(piece)
                if reader.ended:
                    break
                if reader.status != "running" and not (reader.attempts or has_explained):
                    _explain(session.rt, run_id, f"Node {node} has not started")
                    has_explained = True
                failed_polls = 0
            except UnavailableError as error:
                failed_polls += 1
                if isinstance(error, RefusedError) or failed_polls == _FAILED_POLLS_MAX:
                    raise
                if failed_polls == 1:
                    warn(f"Trying again: {error}")
            if is_idle and was_idle:
                raise TidegateError(
                    f"node {node} has not ended, and nothing here is running it; "
                    "start `tidegate dev`, or run `tidegate advance`"
                )
            was_idle = is_idle
            pause()
    finally:
        printer.end_line()
    if reader.status == "skipped":
        warn(f"Node {node} was skipped")
    elif reader.status not in ("succeeded", "failed"):
        _explain(session.rt, run_id, f"Node {node} cannot go on as things stand")
    return reader.status in ("succeeded", "skipped")


def _explain(rt: Runtime, run_id: str, lead: str) -> None:
    warn("\n".join([lead, *reason_lines(runs.why(rt, run_id)["reasons"])]))


class _Reader:
    """Keeps its place in one node's log, and in those of the nodes of its child runs."""

    def __init__(self, run_id: str, node: str, label: str = "") -> None:
        self._run_id, self._node, self._label = run_id, node, label
        self._cursor = ""
        self._children: dict[tuple[str, str], _Reader] = {}
        self.attempts = 0  # how many have been seen to start
        self.status = ""
        self.ended = False

    def read(self, rt: Runtime) -> Iterator[_Piece]:
        """If it raises, the next call goes on from the last piece."""
        while True:
            update = logs.log_update(rt, self._run_id, self._node, self._cursor)
            attempt = update["attempt"]
            if attempt and update["runs"] and attempt["attempt"] > self.attempts:
                yield self._piece(attempt | {"status": "running", "ended": None, "error": None})
            self._note_children(update["runs"])
            for child in self._children.values():
                if not child.ended:
                    yield from child.read(rt)
            if attempt and (
                attempt["attempt"] > self.attempts
                or attempt["log"]
                or attempt["status"] != "running"
            ):
                yield self._piece(attempt)
            self._cursor, self.status = update["cursor"], update["status"]
            # The nodes of a loop that was killed take a moment longer to stop.
            self.ended = update["ended"] and all(each.ended for each in self._children.values())
            if not update["more"]:
                return

    def _piece(self, attempt: Attempt) -> _Piece:
        is_first, self.attempts = attempt["attempt"] > self.attempts, attempt["attempt"]
        return _Piece(self._run_id, self._node, self._label, attempt, is_first)

    def _note_children(self, children: list[ChildRun]) -> None:
        for number, child in enumerate(children):
            item = f"[{number}]" if parse_id(child["id"]).kind == "loop" else ""
            for name, attempts in child["attempts"].items():
                if (key := (child["id"], name)) not in self._children:
                    label = " ".join(filter(None, (self._label, item, name)))
                    self._children[key] = _Reader(*key, label)
                if attempts > self._children[key].attempts:
                    self._children[key].ended = False


class _Printer:
    """Lines of child runs start with their node's label, and never run into each other."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._open: str | None = None  # the label of the line that has not ended
        self._returns: set[str] = set()  # the labels whose last character may be half of a CRLF

    def show(self, piece: _Piece) -> None:
        attempt, label = piece.attempt, piece.label
        if self._as_json:
            print_json({"run": piece.run, "node": piece.node, **attempt})
            return
        is_running = attempt["status"] == "running"
        if piece.is_first and (not label or attempt["attempt"] > 1):
            self._line(label, attempt_heading(attempt))
        text = "\r" * (label in self._returns) + attempt["log"]
        self._returns.discard(label)
        if is_running and text.endswith("\r"):
            self._returns.add(label)
            text = text[:-1]
        self._write(label, text.replace("\r\n", "\n"))
        if not (is_running or piece.is_first or label):
            self._line(label, f"--- Attempt {attempt['attempt']}: {attempt['status']}")
        if attempt["error"]:
            self._line(label, f"--- {attempt['error']}")

    def end_line(self) -> None:
        if self._open is not None:
            say()
            self._open = None

    def _line(self, label: str, text: str) -> None:
        self.end_line()
        self._write(label, f"{text}\n")

    def _write(self, label: str, text: str) -> None:
        if not text:
            return
        if self._open != label:
            self.end_line()
        lead, body = f"  {label}: " if label else "", text.removesuffix("\n")
        start = lead if self._open is None else ""
        self._open = label if body == text else None
        say(start + body.replace("\n", f"\n{lead}"), end=text[len(body) :])
