"""The `tidegate` command: its global options, its commands and its exit codes."""

import gc
import io
import logging
import sys
import traceback
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from tidegate.errors import TidegateError, UsageError
from tidegate.observability import logger
from tidegate_ops.cli.output import say, warn
from tidegate_ops.cli.session import Options, StackName

app = typer.Typer(
    help="Events in, files in the lake, workflows that start when the data has really landed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# The modules of `commands/`, in the order that --help lists them.
_GROUPS = (
    "init check dev send advance match pipes trace query runs repairs backfills rewrites "
    "deploy stacks console"
)

for _group in _GROUPS.split():
    app.add_typer(import_module(f"tidegate_ops.cli.commands.{_group}").commands)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"tidegate {version('tidegate')}")
        raise typer.Exit


@app.callback()
def global_options(
    ctx: typer.Context,
    root: Annotated[Path, typer.Option("-C", metavar="DIR", help="The project's folder.")] = Path(),
    now: Annotated[
        str | None, typer.Option(metavar="TIME", help="Set the local clock first.")
    ] = None,
    stack: StackName = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    ctx.obj = Options(root.resolve(), now, stack)


class _ReadableLog(logging.Handler):
    """On a terminal, warnings are sentences on standard error, not JSON on standard output."""

    def emit(self, record: logging.LogRecord) -> None:
        detail = getattr(record, "reason", None) or getattr(record, "detail", None)
        warn(f"{record.getMessage()}: {detail}" if detail else record.getMessage())
        if record.exc_info:
            warn("".join(traceback.format_exception(*record.exc_info)))


def run(arguments: list[str]) -> int:
    logging.getLogger(logger.name).handlers[:] = [_ReadableLog(logging.WARNING)]
    try:
        app(arguments, prog_name="tidegate")
    except TidegateError as error:
        warn(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        warn(f"{error.filename or 'the output'}: {error.strerror or error}")
        return 1
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0


def main() -> None:
    # Imports and a large project make many objects that stay, which each collection would scan.
    gc.set_threshold(50_000)
    # JSON is UTF-8, whatever the locale; and with no standard output, nothing need be printed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout = sys.stdout or io.StringIO()
    sys.exit(run(sys.argv[1:]))
