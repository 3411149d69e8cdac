"""Finds a deployed stack, with the operator's own credentials."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from botocore.exceptions import BotoCoreError

from tidegate.backends.aws import resources
from tidegate.backends.aws.clients import Clients, as_outage
from tidegate.backends.aws.resources import Resources, read_outputs
from tidegate.errors import TidegateError, UnavailableError, UsageError
from tidegate.handlers.bootstrap import runtime_on
from tidegate.operations import deployed
from tidegate.project.deployment import Stack
from tidegate.project.model import Project
from tidegate.runtime.invocation import Runtime
from tidegate.times import to_ms
from tidegate_ops.deploy.names import check_stack_name, cloudformation_name
from tidegate_ops.project_file import load_project

_EVENTS_READ_MAX = 2000


class NoAccountError(UsageError):
    """The settings do not say which account and region to use."""


@dataclass(frozen=True)
class Found:
    cloudformation_name: str
    outputs: dict[str, str]
    rt: Runtime  # with the project that the stack runs, which may not be the folder's


@dataclass(frozen=True)
class Described:
    """A stack in any state, even one that has no outputs."""

    id: str
    name: str
    status: str
    changed_ms: int
    outputs: dict[str, str]
    is_ours: bool

    @property
    def is_busy(self) -> bool:
        """A stack in review has only a change set, and waits for nothing."""
        return self.status.endswith("_IN_PROGRESS") and self.status != "REVIEW_IN_PROGRESS"

    @property
    def has_failed(self) -> bool:
        return "ROLLBACK" in self.status or "FAILED" in self.status


class Resource(NamedTuple):
    logical_id: str
    type: str
    physical_id: str


def open_stack(root: Path, name: str) -> Runtime:
    check_stack_name(name)
    project = load_project(root, name, check_code=False)
    clients = connect(project, name)
    if found := find_stack(clients, root, project, name):
        return found.rt
    raise TidegateError(
        f"there is no stack {cloudformation_name(project.name, name)} in {region_of(clients)}; "
        f"run `tidegate deploy --stack {name}`, or set its region and profile under `stacks`"
    )


def connect(project: Project, name: str) -> Clients:
    settings = project.stacks.get(name) or Stack()
    clients = Clients(region=settings.region, profile=settings.profile)
    try:
        clients.session.get_scoped_config()
    except BotoCoreError as error:
        raise NoAccountError(
            f"{error}; mend stacks.{name}.profile, or your AWS configuration"
        ) from None
    if not region_of(clients):
        raise NoAccountError(
            f"stack {name} has no region; add `stacks: {{{name}: {{region: ...}}}}` "
            "to tidegate.yaml, or set AWS_DEFAULT_REGION"
        )
    return clients


def region_of(clients: Clients) -> str:
    return str(clients.session.get_config_variable("region") or "")


def aws_command(clients: Clients, *words: str) -> str:
    """A line for the operator's shell, which acts where `clients` do."""
    profile = clients.session.instance_variables().get("profile")
    account = ["--region", region_of(clients), *(["--profile", profile] if profile else [])]
    return shlex.join(["aws", *words, *account])


def _candidates(project: Project, name: str) -> tuple[str, str]:
    """The name that `deploy` gives a stack, and the one that was typed for `sam deploy`."""
    return cloudformation_name(project.name, name), name.replace("_", "-")


def find_stack(clients: Clients, root: Path, project: Project, name: str) -> Found | None:
    for candidate in _candidates(project, name):
        try:
            outputs = read_outputs(clients, candidate) or {}
        except UnavailableError as error:
            raise UnavailableError(f"{error}; check your AWS credentials and network") from None
        if outputs.get("Project") == project.name:
            rt = runtime_of(clients, Resources.from_outputs(outputs), project, root)
            return Found(candidate, outputs, rt)
    return None


def runtime_of(clients: Clients, names: Resources, project: Project, root: Path) -> Runtime:
    """With the project that the stack runs, or `project` if it has stored none."""
    rt = runtime_on(clients, names, project, root)
    running = deployed.read_project(rt.objects) if names.state_bucket else None
    return replace(rt, project=running or project).lasting()


def describe_stack(clients: Clients, project: Project, name: str) -> Described | None:
    """The project's stack, else whatever has the name that `deploy` would give it."""
    usual, typed = _candidates(project, name)
    first = describe(clients, usual, project)
    if first and first.is_ours:
        return first
    second = describe(clients, typed, project)
    return second if second and second.is_ours else first


def describe(clients: Clients, name_or_id: str, project: Project) -> Described | None:
    stack = resources.describe_stack(clients, name_or_id)
    if stack is None or stack["StackStatus"] == "DELETE_COMPLETE":
        return None
    outputs = resources.outputs_of(stack)
    # A stack that failed has no outputs, but still has its template's description.
    is_ours = (
        outputs.get("Project") == project.name and "StateBucket" in outputs
        if outputs
        else stack.get("Description", "").startswith(f"Tidegate project {project.name}, stack ")
    )
    changed_ms = to_ms(stack.get("LastUpdatedTime") or stack["CreationTime"])
    return Described(
        stack["StackId"], stack["StackName"], stack["StackStatus"], changed_ms, outputs, is_ours
    )


def resources_of(clients: Clients, stack: Described) -> list[Resource]:
    pages = clients.general("cloudformation").get_paginator("list_stack_resources")
    with as_outage(f"stack {stack.name}"):
        return [
            Resource(each["LogicalResourceId"], each["ResourceType"], each["PhysicalResourceId"])
            for each in pages.paginate(StackName=stack.id).search("StackResourceSummaries")
            if each.get("PhysicalResourceId") and each["ResourceStatus"] != "DELETE_COMPLETE"
        ]


def failure_of(clients: Clients, stack: Described) -> str:
    """What failed first in the stack's last operation; the rest only follows from that."""
    pages = clients.general("cloudformation").get_paginator("describe_stack_events")
    events = pages.paginate(StackName=stack.id, PaginationConfig={"MaxItems": _EVENTS_READ_MAX})
    first = ""
    with as_outage(f"stack {stack.name}"):
        # The newest comes first.
        for event in events.search("StackEvents"):
            status, reason = event["ResourceStatus"], event.get("ResourceStatusReason", "")
            if event["LogicalResourceId"] == stack.name:
                if status in ("CREATE_IN_PROGRESS", "UPDATE_IN_PROGRESS", "DELETE_IN_PROGRESS"):
                    break
                first = first or reason
            elif status.endswith("_FAILED") and not reason.endswith("cancelled"):
                first = f"{event['LogicalResourceId']}: {reason}"
    return first
