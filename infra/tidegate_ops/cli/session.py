"""What every command shares: the global options, and the project and backend that they name."""

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Concatenate, TypeVar, cast

import typer

from tidegate.backends.clocks import ManualClock, WallClock
from tidegate.errors import UsageError
from tidegate.runtime.invocation import Runtime
from tidegate.times import DAY_MS, iso, parse_time
from tidegate_ops.cli.output import only_answers_on_stdout, print_json, say, warn
from tidegate_ops.local.clock import SavedClock, clock_lock, saved_clock, set_clock, working_on
from tidegate_ops.local.code import use_code
from tidegate_ops.local.host import STORE_FOLDER, Host
from tidegate_ops.local.presence import command_running, is_dev_running
from tidegate_ops.project_file import load_project

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
PipeName = Annotated[str, typer.Argument(metavar="PIPE")]
StackName = Annotated[
    str | None, typer.Option("--stack", metavar="NAME", help="Act on this deployed stack.")
]

T = TypeVar("T")

_POLL_S = 0.5
_JUMP_MAX_MS = 30 * DAY_MS


@dataclass(frozen=True)
class Options:
    root: Path
    now: str | None
    stack: str | None


@dataclass(frozen=True)
class Session:
    base: Runtime
    host: Host | None  # None on a deployed stack, which does its own work
    as_json: bool = False

    @property
    def rt(self) -> Runtime:
        return self.base.lasting()

    def time(self, text: str) -> int:
        return parse_time(text, self.base.project.zone())

    def answer(self, result: T, readable: str | Callable[[T], None]) -> None:
        """Prints the result with --json. Otherwise prints that text, or calls that printer."""
        if self.as_json:
            print_json(result)
        elif isinstance(readable, str):
            say(readable)
        else:
            readable(result)

    def catch_up(self) -> None:
        """Does the work just recorded, unless a stack, `dev` or a later `advance` will."""
        if self.host is None or isinstance(self.host.clock, ManualClock):
            return
        if not is_dev_running(self.base.root / STORE_FOLDER):
            self.host.settle()

    def work_until(self, ended: Callable[[], bool]) -> None:
        """Work, or watch a stack work, until `ended`. A local clock jumps over the waits."""
        if self.host and isinstance(self.host.clock, ManualClock):
            with working_on(self.host.clock, to_move=True):
                self.host.advance_to(self.host.clock.now_ms() + _JUMP_MAX_MS, ended)
            return
        self.catch_up()
        while not ended():
            time.sleep(_POLL_S)
            self.catch_up()


def options(ctx: typer.Context) -> Options:
    return cast(Options, ctx.obj)


def _shared_options(ctx: typer.Context, as_json: AsJson = False, stack: StackName = None) -> None:
    """Only its signature is used."""


class Commands(typer.Typer):
    def with_session(self, command: Callable[Concatenate[Session, ...], None]) -> None:
        """Adds a command that takes --json and --stack, and gets the session that they name."""

        @wraps(command)
        def opened(ctx: typer.Context, *, as_json: bool, stack: str | None, **given: Any) -> None:
            with open_session(ctx, stack) as session:
                command(replace(session, as_json=as_json), **given)

        # Typer reads a command's options from its signature.
        context, *last = inspect.signature(_shared_options).parameters.values()
        _, *own = inspect.signature(command).parameters.values()
        opened.__signature__ = inspect.Signature([context, *own, *last])  # type: ignore[attr-defined]
        self.command()(opened)


@contextmanager
def open_session(
    ctx: typer.Context, stack: str | None = None, *, advancing: bool = False, watching: bool = False
) -> Iterator[Session]:
    """With `advancing`, schedules start, and the wall clock gives way to a local one.

    Such a session first waits for the other commands that are working on that clock.
    One that is `watching` does no work, so no other command waits for it to do any.
    """
    given = options(ctx)
    use_code(given.root)
    with only_answers_on_stdout():
        if stack := stack or given.stack:
            yield _deployed_session(given, stack)
        else:
            present = nullcontext() if watching else command_running(given.root / STORE_FOLDER)
            with _local_host(given, advancing) as host, present:
                yield Session(host.base, host)


def _deployed_session(given: Options, stack: str) -> Session:
    if given.now:
        raise UsageError("--now sets the local clock; leave it out with --stack")
    # Imported here: boto3 would double the start-up of every local command.
    from tidegate_ops.deploy.stacks import open_stack

    return Session(open_stack(given.root, stack), None)


@contextmanager
def _local_host(given: Options, advancing: bool) -> Iterator[Host]:
    project = load_project(given.root, check_code=False)
    folder = given.root / STORE_FOLDER
    with clock_lock(folder, to_move=True) if advancing else nullcontext():
        if (given.now or advancing) and is_dev_running(folder):
            raise UsageError("`tidegate dev` is running here on the wall clock; stop it first")
        now_ms = parse_time(given.now, project.zone()) if given.now else None
        clock = saved_clock(folder) if now_ms is None else _set_now(folder, now_ms)
        if clock is None and advancing:
            clock = SavedClock(WallClock().now_ms(), folder)
        with closing(Host(project, given.root, clock or WallClock())) as host:
            host.base = replace(host.base, starts_schedules=advancing)
            yield host


def _set_now(folder: Path, now_ms: int) -> SavedClock:
    # A damaged file is replaced.
    with suppress(UsageError):
        if (clock := saved_clock(folder)) and now_ms < clock.now_ms():
            warn(
                f"The local clock goes back from {iso(clock.now_ms())}, but what was sealed or "
                f"run until then stays so. To start afresh, remove {folder}."
            )
    return set_clock(folder, now_ms)
