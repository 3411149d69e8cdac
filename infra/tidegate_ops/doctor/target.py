"""What the checks look at. Each thing is read from AWS on first use, and once."""

import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tidegate.backends.aws.clients import Clients
from tidegate.errors import UnavailableError
from tidegate.operations.pipes import stats
from tidegate.project.model import Project
from tidegate.runtime.invocation import Runtime
from tidegate_ops.deploy import stacks
from tidegate_ops.deploy.stacks import Described, Found
from tidegate_ops.deploy.template.consumers import consumer_id
from tidegate_ops.deploy.template.document import Template


def addresses_of(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


@dataclass
class Target:
    """The folder's project, and the account that it is to be deployed to."""

    root: Path
    project: Project
    stack: str
    template: Template
    resolve: Callable[[str], list[str]] = addresses_of
    pause: Callable[[float], None] = time.sleep

    @cached_property
    def clients(self) -> Clients:
        return stacks.connect(self.project, self.stack)

    @cached_property
    def account(self) -> str:
        return str(self.client("sts").get_caller_identity()["Account"])

    @cached_property
    def described(self) -> Described | None:
        return stacks.describe_stack(self.clients, self.project, self.stack)

    @cached_property
    def failure(self) -> str:
        """Why the stack's last operation failed, if it did."""
        stack = self.described
        return stacks.failure_of(self.clients, stack) if stack and stack.has_failed else ""

    @cached_property
    def found(self) -> Found | None:
        return stacks.find_stack(self.clients, self.root, self.project, self.stack)

    def client(self, service: str) -> Any:
        return self.clients.general(service, read_timeout_s=20)

    def aws(self, *words: str) -> str:
        return f"`{stacks.aws_command(self.clients, *words)}`"

    def tidegate(self, *words: str) -> str:
        return f"`tidegate {' '.join(words)} --stack {self.stack}`"

    def is_new_source(self, pipe: str) -> bool:
        """Whether a deployment would certainly make or change what reads this pipe's source."""
        source = self.project.pipes[pipe].source
        try:
            running = self.found.rt.project.pipes.get(pipe) if self.found else None
        except UnavailableError:
            return False
        return not source.placeholder and not (running and running.source == source)


@dataclass
class Deployed:
    """A stack that exists. Its project is the one that it runs, not the folder's."""

    target: Target
    described: Described
    found: Found

    @property
    def rt(self) -> Runtime:
        return self.found.rt

    @cached_property
    def pipes(self) -> dict[str, Any]:
        """As in `stats`."""
        return dict(stats(self.rt)["pipes"])

    @cached_property
    def mappings(self) -> dict[str, dict[str, Any] | None]:
        """By logical id. None for one that was deleted behind CloudFormation's back."""
        client = self.target.client("lambda")
        found = {}
        for name, uuid in self.resources("Lambda::EventSourceMapping").items():
            try:
                found[name] = client.get_event_source_mapping(UUID=uuid)
            except client.exceptions.ResourceNotFoundException:
                found[name] = None
        return found

    @cached_property
    def _resources(self) -> list[stacks.Resource]:
        return stacks.resources_of(self.target.clients, self.described)

    def resources(self, kind: str) -> dict[str, str]:
        """The physical id of each resource of one type, by its logical id."""
        listed = (each for each in self._resources if each.type == f"AWS::{kind}")
        return {each.logical_id: each.physical_id for each in listed}

    def function_of(self, mapping: dict[str, Any]) -> str:
        """The logical id of the function that a mapping invokes."""
        name = mapping["FunctionArn"].split(":")[6]
        functions = self.resources("Lambda::Function").items()
        return next((logical for logical, physical in functions if physical == name), name)

    def pipe_of(self, function: str) -> str | None:
        return next((pipe for pipe in self.rt.project.pipes if consumer_id(pipe) == function), None)

    def read_the_log(self) -> str:
        group = self.found.outputs["LogGroup"]
        return f"read the cause in {self.target.aws('logs', 'tail', group, '--since', '1h')}"
