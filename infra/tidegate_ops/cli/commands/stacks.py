"""`doctor` and `destroy`. They import their machinery late, to keep other commands quick."""

import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidegate.errors import TidegateError
from tidegate_ops.cli.commands.deploy import Discard, load, required_stack
from tidegate_ops.cli.output import print_json, say, warn
from tidegate_ops.cli.session import AsJson, StackName, options
from tidegate_ops.project_file import load_project

if TYPE_CHECKING:
    from tidegate_ops.doctor.findings import Report

commands = typer.Typer()


@commands.command()
def doctor(ctx: typer.Context, stack: StackName = None, as_json: AsJson = False) -> None:
    """Say why a deployment would fail, or why a stack does not work, and how to mend it."""
    from tidegate_ops.deploy.deployer import first_plan
    from tidegate_ops.doctor.checks import check_all
    from tidegate_ops.doctor.target import Target

    root, name, project = load(ctx, required_stack(ctx, stack))
    report = check_all(Target(root, project, name, first_plan(root, project, name).template))
    if as_json:
        print_json({"stack": name, **report.as_json()})
    else:
        _say_checks(report)
    if report.findings:
        raise typer.Exit(1)


def _say_checks(report: "Report") -> None:
    if report.passed:
        say(f"Passed: {', '.join(report.passed)}")
    by_reason = defaultdict(list)
    for check, reason in report.not_checked:
        by_reason[reason].append(check)
    for reason, checks in by_reason.items():
        say(f"Not checked: {', '.join(checks)}: {reason}")
    for check, finding in report.findings:
        say(f"\n{check}: {finding.problem}\n  Fix: {finding.fix}")
    count = len(report.findings)
    say(f"\n{count or 'No'} finding{'' if count == 1 else 's'}")


@commands.command()
def destroy(
    ctx: typer.Context,
    stack: StackName = None,
    delete_data: Annotated[
        bool,
        typer.Option("--delete-data", help="Also delete the data that would be kept."),
    ] = False,
    discard: Discard = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for the stack's name.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a stack, and list the data that is kept."""
    from tidegate_ops.deploy import destroy as destroyer
    from tidegate_ops.deploy.destroy import removal_command
    from tidegate_ops.deploy.stacks import connect, region_of

    root, name = options(ctx).root, required_stack(ctx, stack)
    project = load_project(root, name, check_code=False)
    clients = connect(project, name)
    plan = destroyer.plan_destroy(clients, root, project, name, discard or [])
    # Said first, so that an interrupted command has still named what it leaves.
    and_data = "and for good" if delete_data else "but keeps"
    warn(f"This deletes {plan.described.name} in {region_of(clients)}, {and_data}:")
    warn("\n".join(f"  {store.kind} {store.name}" for store in plan.stores) or "  no data")
    if plan.archive:
        warn(f"  the archive of unmasked source records, in that table and in {plan.archive}")
    if not yes:
        _ask_for_name(name)
    warn("Deleting the stack, which takes some minutes")
    outcome = destroyer.destroy(clients, plan, delete_data=delete_data)
    report = {
        "stack": name,
        "cloudformation_stack": plan.described.name,
        "discarded": outcome.discarded,
        "pending": outcome.late,
        "deleted": [store._asdict() for store in outcome.deleted],
        "kept": [
            store._asdict() | {"command": removal_command(clients, store)} for store in outcome.kept
        ],
        "archive": plan.archive if outcome.errors or not delete_data else None,
    }
    if as_json:
        print_json(report)
    else:
        _say_destroyed(report)
    for part, held in outcome.late.items():
        warn(f"warning: {part} holds {held}, which came in during the deletion and were kept")
    if outcome.errors:
        raise TidegateError("\n".join(outcome.errors))


def _ask_for_name(name: str) -> None:
    if sys.stdin is None or not sys.stdin.isatty():
        raise TidegateError("nothing was deleted, as there is no terminal to ask on; add --yes")
    print(f"Type the stack's name, {name}, to go on: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip() != name:
        raise TidegateError(f"nothing was deleted, as the answer was not {name}")


def _say_destroyed(report: dict[str, Any]) -> None:
    say(f"Deleted {report['cloudformation_stack']}")
    for part, held in report["discarded"].items():
        say(f"Discarded {held} of {part}")
    for store in report["deleted"]:
        say(f"Deleted {store['kind']} {store['name']}")
    if report["kept"]:
        say("Kept its data. To remove that:")
    for store in report["kept"]:
        say(f"  {store['command']}")
    if report["archive"]:
        say(
            f"That includes the archive, {report['archive']}: it is unmasked, and no longer expires"
        )
