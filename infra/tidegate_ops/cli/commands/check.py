"""`check`: every mistake in the project's files at once."""

from collections.abc import Sized
from typing import Annotated

import typer

from tidegate.loader.checks.findings import Finding
from tidegate.loader.checks.workflows.dependencies import describe_waits
from tidegate.loader.tree import Located, Value
from tidegate.loader.validation import locate
from tidegate.project.model import Project
from tidegate.runtime.invocation import Runtime
from tidegate_ops.cli.output import print_json, say, warn
from tidegate_ops.cli.session import AsJson, open_session, options
from tidegate_ops.local.host import STORE_FOLDER
from tidegate_ops.project_file import inspect_file, spell_finding

commands = typer.Typer()

_Stack = Annotated[
    str | None, typer.Option("--stack", metavar="NAME", help="Use this stack's variables.")
]


@commands.command()
def check(ctx: typer.Context, stack: _Stack = None, as_json: AsJson = False) -> None:
    """Find every mistake in the project file, and say what each dependency waits for."""
    given = options(ctx)
    inspection = inspect_file(given.root, stack or given.stack)
    project, tree = inspection.project, inspection.tree
    findings = list(inspection.findings)
    has_store = not (stack or given.stack) and (given.root / STORE_FOLDER / "store.sqlite").exists()
    # --now sets the clock whatever the command, and opening the store is what does it.
    if project and tree and (given.now or has_store):
        with open_session(ctx) as session:
            findings += _against_store(session.rt, tree) if has_store else []
    waits = describe_waits(project) if project else []
    for found in findings:
        warn(spell_finding(found))
    if as_json:
        listed = [_as_json(found) for found in findings]
        print_json({"ok": project is not None, "findings": listed, "waits": waits})
    elif project:
        for line in [*waits, _summary(project)]:
            say(line)
    if project is None:
        raise typer.Exit(2)


def _against_store(rt: Runtime, tree: Value) -> list[Located]:
    """What the project does to the runs and the data that are here."""
    from tidegate.workflows.dependencies.lineage import cautions

    return [locate(tree, Finding(*each, warning=True)) for each in cautions(rt)]


def _as_json(found: Located) -> dict[str, object]:
    return {
        "file": found.location.file,
        "line": found.line,
        "problem": found.problem,
        "fix": found.fix,
        "warning": found.warning,
    }


def _summary(project: Project) -> str:
    pipes, sinks = _count(project.pipes, "pipe"), _count(project.sinks, "sink")
    return f"{project.name} is valid: {pipes}, {sinks}, {_count(project.workflows, 'workflow')}"


def _count(things: Sized, noun: str) -> str:
    return f"{len(things)} {noun}{'' if len(things) == 1 else 's'}"
