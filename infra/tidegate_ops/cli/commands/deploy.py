"""`synth`, `build` and `deploy`. They import their machinery late, to keep other commands quick."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidegate.errors import TidegateError, UnavailableError, UsageError
from tidegate.project.model import Project
from tidegate.project.values import MB
from tidegate_ops.cli.output import print_json, say, warn
from tidegate_ops.cli.session import AsJson, options
from tidegate_ops.deploy.names import DEFAULT_STACK, check_stack_name
from tidegate_ops.project_file import inspect_file, load_project, spell_finding

if TYPE_CHECKING:
    from tidegate_ops.deploy.bundle import Bundle
    from tidegate_ops.deploy.deployer import Plan
    from tidegate_ops.doctor.findings import Report

commands = typer.Typer()

_ForStack = Annotated[
    str | None,
    typer.Option("--stack", metavar="NAME", help=f"For this stack; by default {DEFAULT_STACK}."),
]
Discard = Annotated[
    list[str] | None,
    typer.Option(metavar="KIND:NAME", help="Remove this although it holds data. Repeatable."),
]


@commands.command()
def synth(ctx: typer.Context, stack: _ForStack = None, as_json: AsJson = False) -> None:
    """Write template.yaml, and what else plain `sam build` and `sam deploy` need."""
    from tidegate_ops.deploy import scaffold

    root, name, project = load(ctx, stack)
    written = scaffold.update_files(root, scaffold.deployment_files(root, project, name))
    _warn_of_mappings(project)
    if as_json:
        print_json({"stack": name, "template": str(root / "template.yaml"), "files": written})
    else:
        say(f"Wrote {', '.join(written)} for stack {name}")


@commands.command()
def build(
    ctx: typer.Context,
    stack: _ForStack = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Put the bundle here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make the Lambda bundle: Tidegate, your code, and the libraries that they use."""
    root, _, project = load(ctx, stack)
    bundle = _build(root, project, out=out and out.resolve())
    if as_json:
        print_json(_bundle_as_json(bundle))
    else:
        say(f"Built {bundle.path} ({bundle.size_bytes / MB:.0f} MB)")


@commands.command()
def deploy(
    ctx: typer.Context,
    stack: Annotated[str | None, typer.Option(metavar="NAME", help="The stack to deploy.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check, build and show the plan; change nothing.")
    ] = False,
    discard: Discard = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask about a new suffix or a rename.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the project, build it, run SAM and print the URLs."""
    from tidegate_ops.deploy import deployer
    from tidegate_ops.deploy.stacks import connect

    root, name, project = load(ctx, required_stack(ctx, stack))
    plan = deployer.first_plan(root, project, name)
    _warn_of_mappings(project)
    if dry_run:
        plan, compared = _rehearse(root, plan, discard or [])
    else:
        clients = connect(project, name)
        plan, compared = deployer.fit_to_stack(clients, root, plan, discard or []), True
    _warn_of_changes(plan)
    if not dry_run:
        if not yes:
            _confirm(plan)
        deployer.find_sam()
    checked = _check_first(root, plan, dry_run=dry_run) if compared else None
    bundle = _build(root, project, previous=plan.previous)
    template = deployer.write_template(root, plan)
    outputs = {} if dry_run else deployer.carry_out(clients, root, plan, bundle, template)
    report = _plan_as_json(plan) | {
        "missing_secrets": checked.missing_secrets if checked else [],
        "checks": checked and checked.as_json(),
        "dry_run": dry_run,
        "compared": compared,
        "template": str(template),
        "bundle": _bundle_as_json(bundle),
        "outputs": outputs,
    }
    if as_json:
        print_json(report)
    else:
        _say_report(report)


def required_stack(ctx: typer.Context, stack: str | None) -> str:
    if not (name := stack or options(ctx).stack):
        raise UsageError(
            f"{ctx.info_name} needs a stack's name; add --stack NAME, such as --stack dev"
        )
    check_stack_name(name)
    return name


def load(ctx: typer.Context, stack: str | None) -> tuple[Path, str, Project]:
    given = options(ctx)
    name = stack or given.stack or DEFAULT_STACK
    check_stack_name(name)
    inspection = inspect_file(given.root, name)
    project = inspection.project or load_project(given.root, name)  # which raises every mistake
    for found in inspection.findings:
        warn(spell_finding(found))
    return given.root, name, project


def _warn_of_mappings(project: Project) -> None:
    from tidegate_ops.deploy.mapping_rules import doubts
    from tidegate_ops.deploy.routes import needed_routes

    for doubt in (*doubts(project), *needed_routes(project)):
        warn(f"warning: {doubt}")


def _check_first(root: Path, plan: "Plan", *, dry_run: bool) -> "Report":
    """The first half of `doctor`. A dry run only warns of what would stop a deployment."""
    from tidegate_ops.deploy.mapping_rules import doubts
    from tidegate_ops.doctor.checks import check_before
    from tidegate_ops.doctor.target import Target

    report = check_before(Target(root, plan.project, plan.stack, plan.template))
    for name, reason in report.not_checked:
        warn(f"not checked: {name}: {reason}")
    said, stops = list(doubts(plan.project)), []
    for _, finding in report.findings:
        line = f"{finding.problem}; {finding.fix}"
        if finding.stops_deploy:
            stops.append(f"\n  {line}")
        elif not any(doubt.startswith(finding.problem) for doubt in said):
            warn(f"warning: {line}")
    if stops and dry_run:
        warn(f"warning: the deployment would fail:{''.join(stops)}")
    elif stops:
        raise TidegateError(f"nothing was deployed, since it would fail:{''.join(stops)}")
    return report


def _warn_of_changes(plan: "Plan") -> None:
    suffixes = (change.describe() for change in plan.suffix_changes)
    cautions = (f"{each.problem}; {each.fix}" for each in plan.cautions)
    for warning in (*suffixes, *cautions, *plan.new_origins):
        warn(f"warning: {warning}")


def _confirm(plan: "Plan") -> None:
    """With no terminal, a rename goes ahead: runs only wait for it, and say why."""
    is_watched = sys.stdin is not None and sys.stdin.isatty()
    if not plan.suffix_changes and not (plan.cautions and is_watched):
        return
    if not (is_watched and typer.confirm("Deploy all the same?", err=True)):
        raise TidegateError("nothing was deployed; do as the warning says, or add --yes to go on")


def _build(root: Path, project: Project, **settings: Any) -> "Bundle":
    from tidegate_ops.deploy.bundle import build_bundle
    from tidegate_ops.deploy.template.synthesis import PYTHON_VERSION

    bundle = build_bundle(root, project, **settings)
    if not bundle.has_bytecode:
        warn(
            f"warning: no Python {PYTHON_VERSION} was found, so the bundle has no bytecode and "
            f"starts more slowly; put python{PYTHON_VERSION} on the PATH, and build again"
        )
    for command in bundle.lacks_commands:
        warn(
            f"warning: the command {command} does not fit in the bundle, and is left out; "
            "if a node runs it, make room in requirements.txt or the project's folder"
        )
    if bundle.lacks_erase:
        warn(
            "warning: DuckDB does not fit in the bundle, so the stack will refuse `erase`; "
            "to make room, take about 70 MB out of requirements.txt or the project's folder"
        )
    return bundle


def _rehearse(root: Path, plan: "Plan", discard: list[str]) -> tuple["Plan", bool]:
    """A dry run is of use with no account too. False if it could not look at the stack."""
    from tidegate_ops.deploy.deployer import fit_to_stack
    from tidegate_ops.deploy.stacks import NoAccountError, connect

    try:
        return fit_to_stack(connect(plan.project, plan.stack), root, plan, discard), True
    except (NoAccountError, UnavailableError) as error:
        warn(f"warning: the stack cannot be read, so it is taken to be new: {error}")
        return plan, False


def _bundle_as_json(bundle: "Bundle") -> dict[str, Any]:
    return {
        "path": str(bundle.path),
        "bytes": bundle.size_bytes,
        "packages": bundle.packages,
        "bytecode": bundle.has_bytecode,
    }


def _plan_as_json(plan: "Plan") -> dict[str, Any]:
    return {
        "stack": plan.stack,
        "cloudformation_stack": plan.cloudformation_name,
        "new": not plan.exists,
        "added": plan.added,
        "removed": plan.removed,
        "discarded": plan.discarded,
        "warnings": [*(each.problem for each in plan.cautions), *plan.new_origins],
        "suffixes": {each.sink: {"old": each.old, "new": each.new} for each in plan.suffix_changes},
    }


def _say_report(report: dict[str, Any]) -> None:
    done, wished = ("Created", "create") if report["new"] else ("Updated", "update")
    verb = f"Would {wished}" if report["dry_run"] else done
    say(f"{verb} {report['cloudformation_stack']} from {report['template']}")
    for part in report["added"]:
        say(f"  + {part}")
    for part in report["removed"]:
        held = report["discarded"].get(part)
        say(f"  - {part}" + (f", discarding {held}" if held else ""))
    for name, value in report["outputs"].items():
        if name.endswith("Url") or name == "LakeBucket":
            say(f"{name}: {value}")
