"""Finds a deployed stack, with the operator's own credentials."""

from dataclasses import dataclass, replace
from pathlib import Path

from botocore.exceptions import BotoCoreError

from tidegate import deployed
from tidegate.backends.aws.clients import Clients
from tidegate.backends.aws.resources import Resources, read_outputs
from tidegate.backends.aws.stack import runtime_on
from tidegate.errors import TidegateError, UnavailableError, UsageError
from tidegate.project.deployment import Stack
from tidegate.project.model import Project
from tidegate.runtime import Runtime
from tidegate_ops.deploy.names import check_stack_name, cloudformation_name
from tidegate_ops.project_file import load_project


class NoAccountError(UsageError):
    """The settings do not say which account and region to use."""


@dataclass(frozen=True)
class Found:
    cloudformation_name: str
    outputs: dict[str, str]
    rt: Runtime  # with the project that the stack runs, which may not be the folder's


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


def find_stack(clients: Clients, root: Path, project: Project, name: str) -> Found | None:
    """By the name that `deploy` gives it, else by the one that was typed for `sam deploy`."""
    for candidate in (cloudformation_name(project.name, name), name.replace("_", "-")):
        try:
            outputs = read_outputs(clients, candidate) or {}
        except UnavailableError as error:
            raise UnavailableError(f"{error}; check your AWS credentials and network") from None
        if outputs.get("Project") == project.name:
            rt = runtime_on(clients, Resources.from_outputs(outputs), project, root)
            running = deployed.read_project(rt.objects) or project
            return Found(candidate, outputs, replace(rt, project=running).lasting())
    return None
