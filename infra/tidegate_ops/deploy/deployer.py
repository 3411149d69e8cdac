"""A deployment: first a plan, which changes nothing, then SAM carries it out."""

import json
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

from botocore.exceptions import BotoCoreError, ClientError

from tidegate.backends.aws.clients import Clients, as_outage
from tidegate.backends.aws.services import secret_id
from tidegate.backends.clocks import WallClock
from tidegate.errors import TidegateError
from tidegate.journal import watchlist
from tidegate.operations import deployed
from tidegate.project.model import Project
from tidegate.sinks.catalog import writer_state
from tidegate.sinks.watermark import calendar_clash, calendar_of
from tidegate.workflows.dependencies.lineage import Caution, cautions
from tidegate_ops.deploy import removals, usage
from tidegate_ops.deploy.bundle import BUILD_FOLDER, Bundle, write_zip
from tidegate_ops.deploy.mapping_rules import new_origins, refuse_stuck_mappings
from tidegate_ops.deploy.names import cloudformation_name
from tidegate_ops.deploy.stacks import Found, find_stack, region_of
from tidegate_ops.deploy.suffixes import SuffixChange, suffix_changes
from tidegate_ops.deploy.tables import makes_database, refuse_table_changes
from tidegate_ops.deploy.template.document import Template
from tidegate_ops.deploy.template.history import History, read_history
from tidegate_ops.deploy.template.stack import Facts
from tidegate_ops.deploy.template.synthesis import BANNER, synthesize
from tidegate_ops.deploy.template.tables import needs_database

_ZIP = "bundle.zip"
# SAM would otherwise read the samconfig.toml of plain `sam deploy`, which is for one stack.
_NO_SETTINGS = "version = 0.1\n"


@dataclass(frozen=True)
class Plan:
    project: Project
    stack: str
    cloudformation_name: str
    template: Template
    exists: bool = False
    previous: Project | None = None  # the deployed project, while any of its work is in flight
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    discarded: dict[str, str] = field(default_factory=dict)
    suffix_changes: list[SuffixChange] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    new_origins: list[str] = field(default_factory=list)  # a warning for each pipe that will block


def first_plan(root: Path, project: Project, stack: str) -> Plan:
    """The plan if the stack does not exist yet. It asks nothing of AWS."""
    facts = Facts(root, WallClock().now_ms(), History(stack), bundle=_ZIP)
    template = synthesize(project, stack, facts=facts)
    added = sorted(removals.parts_of(project, template.outputs))
    return Plan(project, stack, cloudformation_name(project.name, stack), template, added=added)


def fit_to_stack(clients: Clients, root: Path, plan: Plan, discard: Collection[str]) -> Plan:
    """Only reads. Raises `TidegateError` if data would be left behind that `discard` omits."""
    found = find_stack(clients, root, plan.project, plan.stack)
    history = _history_of(clients, found) if found else History(plan.stack)
    if found:
        if (stack := found.rt.stack) != plan.stack:
            raise TidegateError(
                f"{found.cloudformation_name} was deployed as stack {stack}, which names its "
                f"secrets and consumer groups; go on with `sam deploy`, or choose another name"
            )
        changed = replace(found.rt, project=plan.project)
        # The stack would take a change of periods, and then never seal that sink again.
        for sink in plan.project.sinks:
            if clash := calendar_clash(writer_state(found.rt, sink), calendar_of(changed, sink)):
                raise TidegateError(f"sink {sink}: {clash}")
        refuse_stuck_mappings(found.rt.project, plan.project, plan.stack)
        removals.refuse_repaired(found.rt, plan.project)
        held = removals.held_in(found)
        refuse_table_changes(found.rt, plan.project, held)
        before, after = removals.parts_of(found.rt.project, found.outputs), set(plan.added)
        lost = removals.losses(held, {*after, removals.REPAIR})
        removals.refuse_losses(lost, discard, before)
        plan = replace(
            plan,
            cloudformation_name=found.cloudformation_name,
            exists=True,
            previous=found.rt.project if held else None,
            added=sorted(after - before),
            removed=sorted(before - after),
            discarded=lost,
            suffix_changes=list(suffix_changes(found.rt, plan.project, held)),
            cautions=cautions(changed),
            new_origins=list(new_origins(changed)),
        )
    secrets = dict(_secret_arns(clients, plan))
    facts = Facts(root, WallClock().now_ms(), history, secrets, plan.previous, _ZIP)
    if found:
        earlier = removals.earlier_places(found.rt, plan.project, history.places)
        facts = replace(facts, earlier_places=earlier)
    if needs_database(filter(None, (plan.project, plan.previous))):
        facts = replace(facts, makes_database=makes_database(clients, plan.project, plan.stack))
    return replace(plan, template=synthesize(plan.project, plan.stack, facts=facts))


def _history_of(clients: Clients, found: Found) -> History:
    name, client = found.cloudformation_name, clients.general("cloudformation")
    with as_outage(f"the template of stack {name}"):
        body = client.get_template(StackName=name, TemplateStage="Original")["TemplateBody"]
        given = client.describe_stacks(StackName=name)["Stacks"][0].get("Parameters", [])
    parameters = {each["ParameterKey"]: each["ParameterValue"] for each in given}
    # botocore parses a template that is JSON.
    return read_history(body if isinstance(body, str) else json.dumps(body), parameters)


def _secret_arns(clients: Clients, plan: Plan) -> Iterator[tuple[str, str]]:
    """Those of the sources' secrets that exist, and that the operator may look at."""
    for name in usage.secret_names([pipe.source for pipe in plan.project.pipes.values()]):
        path = secret_id(plan.project.name, plan.stack, name)
        with suppress(BotoCoreError, ClientError):
            yield name, clients.general("secretsmanager").describe_secret(SecretId=path)["ARN"]


def find_sam() -> str:
    if not (sam := shutil.which("sam")):
        raise TidegateError("the AWS SAM CLI is not on the PATH; install it, and try again")
    return sam


def write_template(root: Path, plan: Plan) -> Path:
    path = root / BUILD_FOLDER / f"{plan.stack}.yaml"
    path.write_text(plan.template.text(BANNER), encoding="utf-8")
    return path


def carry_out(
    clients: Clients, root: Path, plan: Plan, bundle: Bundle, template: Path
) -> dict[str, str]:
    """Returns the stack's outputs. What SAM prints goes to standard error."""
    work = root / BUILD_FOLDER
    write_zip(bundle.path, work / _ZIP)
    (work / "samconfig.toml").write_text(_NO_SETTINGS, encoding="utf-8")
    name, profile = plan.cloudformation_name, clients.session.instance_variables().get("profile")
    command = [
        *(find_sam(), "deploy", "--template-file", str(template)),
        *("--stack-name", name, "--region", region_of(clients)),
        *(("--profile", profile) if profile else ()),
        *("--resolve-s3", "--s3-prefix", name),
        *("--capabilities", "CAPABILITY_IAM"),
        *("--no-confirm-changeset", "--no-fail-on-empty-changeset", "--no-progressbar"),
    ]
    if _run(command, work):
        raise TidegateError(f"SAM could not deploy {name}; its messages above say why")
    found = find_stack(clients, root, plan.project, plan.stack)
    if found is None:
        raise TidegateError(f"SAM ended, but {name} has no outputs; try again")
    deployed.reconcile(replace(found.rt, project=plan.project))
    watchlist.discard(found.rt, plan.discarded, plan.removed)
    return found.outputs


def _run(command: list[str], folder: Path) -> int:
    environment = {"SAM_CLI_TELEMETRY": "0", **os.environ}
    with Popen(command, cwd=folder, env=environment, stdout=PIPE, stderr=STDOUT, text=True) as sam:
        for line in sam.stdout or ():
            print(line, end="", file=sys.stderr, flush=True)
    return sam.returncode
