"""Shows how far some work has got: a bar on a terminal, and a few lines anywhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tidegate_ops.cli.output import console, printable, warn

_LINES_A_STEP = 10

Report = Callable[[str, int, int], None]  # a step, and how much of it is done, of how much


@contextmanager
def progress() -> Iterator[Report]:
    """A total of 0 is unknown."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    terminal = console(stderr=True)
    if not terminal.is_terminal:
        yield _in_lines()
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=terminal, redirect_stdout=False, transient=True) as bar:
        task = bar.add_task("")
        yield lambda step, done, total: bar.update(
            task, description=_line(step, done, total), completed=done, total=total or done + 1
        )


def _in_lines() -> Report:
    reported = set()

    def report(step: str, done: int, total: int) -> None:
        if (reached := (step, total and done * _LINES_A_STEP // total)) not in reported:
            reported.add(reached)
            warn(_line(step, done, total))

    return report


def _line(step: str, done: int, total: int) -> str:
    return printable(f"{step}: {done:,} of {total:,}" if total else step)
