"""The whole project file."""

import hashlib
import json
from collections.abc import Mapping
from datetime import tzinfo
from functools import cached_property
from typing import Any, Literal, TypeVar

from pydantic import Field

from tidegate.errors import NotFoundError
from tidegate.project.deployment import Alerts, Retention, Stack, UserRuntime
from tidegate.project.pipes import Pipe
from tidegate.project.sinks import Sink
from tidegate.project.values import Model, Name, Zone
from tidegate.project.workflows import Workflow
from tidegate.times import zone_named

T = TypeVar("T")


class Project(Model):
    version: Literal[1] = 1
    name: Name
    timezone: Zone = "UTC"
    pipes: dict[Name, Pipe] = {}
    sinks: dict[Name, Sink] = {}
    workflows: dict[Name, Workflow] = {}
    vars: dict[str, Any] = {}
    stacks: dict[Name, Stack] = {}
    runtime: UserRuntime = Field(default_factory=UserRuntime)
    alerts: Alerts | None = None
    retention: Retention = Field(default_factory=Retention)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.stored()).encode()).hexdigest()[:20]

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


def _named(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        advice = f"use one of {', '.join(known)}" if known else "add one to tidegate.yaml"
        raise NotFoundError(f"there is no {kind} named {name!r}; {advice}")
    return known[name]
