"""Calls a `python` node's function."""

import math
import sys
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any
from uuid import UUID
from weakref import WeakSet

from tidegate.context import Context
from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.runtime.usercode import UserFunction, find_function, forget_modules, project_aside
from tidegate.times import to_datetime, zone_named
from tidegate.workflows.nodes.child.channel import Channel
from tidegate.workflows.nodes.child.leftovers import finish_function

_OUR_PACKAGES = ("tidegate", "tidegate.runtime", __package__)

# Weak, so that one which the code drops frees its disk and its memory at once.
_Readings = WeakSet[Generator[Any, None, None]]


def call(channel: Channel, task: dict[str, Any]) -> bytes:
    reference, readings = task["reference"], _Readings()
    try:
        function = _modules.find(Path(task["root"]), reference, task["environment"])
        output = function(_context(channel, task, readings))
    except SystemExit as error:
        raise TidegateError(
            f"{reference} called sys.exit({error.code!r}); return to succeed, or raise to fail"
        ) from None
    except BaseException as error:
        # This process does nothing but run the user's code, so whatever ends the call is theirs.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__package__", "") in _OUR_PACKAGES:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames, file=sys.__stderr__)
        named = "" if isinstance(error, TidegateError) else f"{type(error).__name__}: "
        raise TidegateError(f"{named}{error}") from None
    finally:
        for unfinished in list(readings):
            with suppress(ValueError):  # a thread of the user's is still in it
                unfinished.close()
        _modules.note_files()
        finish_function()
    try:
        return exact_json.dumps(_plain(output))
    except (TypeError, ValueError, RecursionError) as error:
        raise TidegateError(
            f"{reference} returned what JSON cannot hold ({error}); "
            "return dicts, lists, text, numbers, booleans or None"
        ) from None


def _plain(value: Any) -> Any:
    """Refuses what the encoder would change in silence, such as a set or NaN."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if value is None or isinstance(value, str | int | exact_json.Number | date | time | UUID):
        return value
    if isinstance(value, Decimal) and value.is_finite():
        return value
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    raise TypeError(value if isinstance(value, float | Decimal) else f"a {type(value).__name__}")


def _context(channel: Channel, task: dict[str, Any], readings: _Readings) -> Context:
    def read_view(view: str) -> Iterator[Any]:
        reading, is_typed = exact_json.loads(channel.ask("open", str(view)))
        chunks = iter(lambda: channel.ask("read", reading), b"")
        if not is_typed:
            lines = (line for chunk in chunks for line in chunk.splitlines())
            return (exact_json.loads(line) for line in lines if line)
        rows = _row_reader()(map(exact_json.loads, chunks))
        readings.add(rows)
        return rows

    return Context(
        params=exact_json.loads(task["params"]),
        nodes=_Outputs(channel),
        scheduled_time=to_datetime(task["scheduled_ms"], zone_named(task["zone"])),
        run_id=task["run_id"],
        attempt=task["attempt"],
        read_input=lambda: exact_json.loads(channel.ask("input")),
        read_view=read_view,
    )


@cache
def _row_reader() -> Callable[[Iterable[Any]], Generator[Any, None, None]]:
    """Slow to import, and most nodes read no view."""
    with project_aside():
        from tidegate.lake.views.parts import rows_of
    return rows_of


class _Outputs(Mapping[str, Any]):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._known: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            if not (output := self._channel.ask("output", str(name))):
                raise KeyError(name)
            self._known[name] = exact_json.loads(output)
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        yield from exact_json.loads(self._channel.ask("ancestors"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class _UserModules:
    """They stay imported from one attempt to the next, until a file or the environment changes."""

    def __init__(self) -> None:
        self._setting: tuple[Path, dict[str, str]] | None = None
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._modules_seen = 0

    def find(self, root: Path, reference: str, environment: dict[str, str]) -> UserFunction:
        # Bytecode is matched to its source by the second, which misses a quick edit.
        sys.dont_write_bytecode = True
        # Lambda's trace id differs at each invocation.
        setting = (root, environment | {"_X_AMZN_TRACE_ID": ""})
        if setting != self._setting or any(_stamp(f) != was for f, was in self._stamps.items()):
            forget_modules()
            self._setting, self._stamps, self._modules_seen = setting, {}, 0
        function = find_function(root, reference)
        self.note_files()
        return function

    def note_files(self) -> None:
        if self._setting is None or len(sys.modules) == self._modules_seen:
            return
        self._modules_seen = len(sys.modules)
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__") or ""
            if file.startswith(f"{self._setting[0]}/{name.partition('.')[0]}"):
                self._stamps.setdefault(file, _stamp(file))


def _stamp(file: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = Path(file).stat()
        return status.st_ctime_ns, status.st_size
    return None


_modules = _UserModules()
