"""The settings of the kinds of node that do work outside the engine."""

from typing import Any, Literal

from tidegate.project.sources import Method
from tidegate.project.values import Model, Name, Secret


class SinkView(Model):
    sink: Name
    periods: Literal["all"]


class HttpCall(Model):
    url: str
    method: Method = "GET"
    headers: dict[str, str | Secret] = {}
    body: Any = None


class Job(Model):
    """Exactly one of these."""

    athena: dict[str, Any] | None = None
    glue: dict[str, Any] | None = None
    batch: dict[str, Any] | None = None
    stepfunctions: dict[str, Any] | None = None


class WaitFor(Model):
    object: str
