"""The whole project file."""

import hashlib
from collections.abc import Mapping
from datetime import tzinfo
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field

from tidegate.errors import NotFoundError
from tidegate.events import exact_json
from tidegate.project.addresses import as_list
from tidegate.project.deployment import Alerts, Retention, Stack, UserRuntime
from tidegate.project.nodes import TableWrite
from tidegate.project.pipes import Pipe
from tidegate.project.sinks import Sink
from tidegate.project.values import Model, Name, Secret, Zone
from tidegate.project.workflows import Node, Workflow, each_node
from tidegate.times import zone_named

T = TypeVar("T")

_NAMES_SHOWN_MAX = 20


class Project(Model):
    """A `tidegate.yaml`."""

    version: Literal[1] = 1
    """The version of the file's format."""
    name: Name
    """Part of the stack's name, of consumer groups and of each event's `source`."""
    timezone: Zone = "UTC"
    """An IANA name, or an offset such as `UTC+8:00`. Sinks and workflows may override it."""
    # It is not stored: a project is the same, however it is spread over files.
    include: Annotated[list[str], BeforeValidator(as_list)] = Field([], exclude=True)
    """YAML files that add `pipes`, `sinks` and `workflows`, by path or by a pattern such as
    `teams/*.yaml`. Paths start at the project's folder, here and in those files."""
    pipes: dict[Name, Pipe] = {}
    """What takes events in and routes them, by name."""
    sinks: dict[Name, Sink] = {}
    """What stores events as objects or in tables, by name."""
    workflows: dict[Name, Workflow] = {}
    """The DAGs, by name."""
    vars: dict[str, Any] = {}
    """The default of each `${var.NAME}`."""
    stacks: dict[Name, Stack] = {}
    """The settings of each deployed stack, by name."""
    runtime: UserRuntime = Field(default_factory=UserRuntime)
    """Settings of the functions that run your code."""
    alerts: Alerts | None = None
    """Who is told when something needs a person."""
    retention: Retention = Field(default_factory=Retention)
    """How long runs, logs and failed events are kept."""

    @cached_property
    def digest(self) -> str:
        text = exact_json.dumps(self.without_webhook_url().stored())
        return hashlib.sha256(text).hexdigest()[:20]

    @property
    def webhook(self) -> str | Secret | None:
        return self.alerts.webhook if self.alerts else None

    def without_webhook_url(self) -> Self:
        """As a stack stores it. The URL is a credential, and may have come from a variable."""
        if not (self.alerts and isinstance(self.webhook, str)):
            return self
        alerts = self.alerts.stored() | {"webhook": "https://hidden.invalid/"}
        return self.model_validate(self.stored() | {"alerts": alerts, "vars": {}, "stacks": {}})

    def __hash__(self) -> int:
        """So that what is worked out from a project can be cached by it."""
        return hash(self.digest)

    def zone(self, of: Sink | Workflow | None = None) -> tzinfo:
        return zone_named((of and of.timezone) or self.timezone)

    def pipe(self, name: str) -> Pipe:
        return _named("pipe", name, self.pipes)

    def sink(self, name: str) -> Sink:
        return _named("sink", name, self.sinks)

    def workflow(self, name: str) -> Workflow:
        return _named("workflow", name, self.workflows)

    def pipes_into(self, sink: str) -> list[str]:
        return [name for name, pipe in self.pipes.items() if any(t.sink == sink for t in pipe.to)]

    @cached_property
    def tables(self) -> dict[str, str | None]:
        """Each table that the project writes, with its sink, or None if nodes write it."""
        nodes = (node for each in self.workflows.values() for _, node in each_node(each.nodes))
        of_nodes = (node.write.table for node in nodes if isinstance(node.write, TableWrite))
        of_sinks = {sink.table: name for name, sink in self.sinks.items() if sink.table}
        return dict.fromkeys(of_nodes) | of_sinks

    @cached_property
    def failure_handlers(self) -> set[str]:
        """The workflows that an `on_failure` names."""
        return {each.on_failure for each in self.workflows.values() if each.on_failure}

    def callers_of(self, workflow: str) -> list[Node]:
        """The `subflow` nodes that run this workflow."""
        return self._callers.get(workflow, [])

    @cached_property
    def _callers(self) -> dict[str, list[Node]]:
        callers: dict[str, list[Node]] = {}
        for workflow in self.workflows.values():
            for _, node in each_node(workflow.nodes):
                if node.subflow:
                    callers.setdefault(node.subflow, []).append(node)
        return callers


def _named(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        advice = f"use one of {', '.join(known)}" if known else "add one to tidegate.yaml"
        if len(known) > _NAMES_SHOWN_MAX:
            advice = f"the nearest are {', '.join(get_close_matches(name[:200], known, cutoff=0))}"
        raise NotFoundError(f"there is no {kind} named {name!r}; {advice}")
    return known[name]
