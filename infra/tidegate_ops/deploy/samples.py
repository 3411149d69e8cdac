"""A sample Lambda event for each function of a project, for `sam local invoke`."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from tidegate.backends.clocks import ManualClock
from tidegate.backends.ports import Task
from tidegate.backends.stored import FORMAT_VERSION
from tidegate.connectors.connector import connector_of
from tidegate.connectors.lambda_events import wrap
from tidegate.project.model import Project
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.services import LocalServices
from tidegate.runtime.tasks import Envelope
from tidegate.times import iso
from tidegate_ops.deploy.template.consumers import consumer_id
from tidegate_ops.deploy.template.document import Template
from tidegate_ops.local.host import Host

_TIME_MS = 1_793_538_000_000
_ORDER = {
    "order_id": "A-1001",
    "status": "paid",
    "amount": 1250.5,
    "email": "ada@example.com",
    "placed_at": iso(_TIME_MS),
}
_TICK = {
    "source": "aws.events",
    "detail-type": "Scheduled Event",
    "time": iso(_TIME_MS),
    "detail": {},
}
_ROUTE = {"resourcePath": "/api/{proxy+}", "httpMethod": "GET"}
_API_REQUEST = {
    "resource": _ROUTE["resourcePath"],
    "path": "/api/stats",
    "httpMethod": "GET",
    "headers": {"Accept": "application/json"},
    "queryStringParameters": None,
    "multiValueQueryStringParameters": None,
    "pathParameters": {"proxy": "stats"},
    "stageVariables": None,
    "requestContext": _ROUTE,
    "body": None,
    "isBase64Encoded": False,
}


class _SampleServices(LocalServices):
    def secret(self, name: str) -> str:
        """A sample is signed with this, so that no real secret shapes a committed file."""
        return "c2FtcGxl"


def sample_events(project: Project, template: Template) -> dict[str, Any]:
    """By the function's logical id."""
    samples = {"TickFunction": _TICK, "ApiFunction": _API_REQUEST}
    for function, kind, names in [
        ("DeliveryFunction", "inbox", [*project.pipes]),
        ("SinkFunction", "sink", [*project.sinks]),
        ("StepFunction", "schedule", [n for n, each in project.workflows.items() if each.schedule]),
        ("PollerFunction", "probe", [*project.pipes]),
        ("RepairFunction", "repair", ["all"]),
    ]:
        samples[function] = _queued([Task(kind, name) for name in names[:1]])
    with tempfile.TemporaryDirectory() as folder:
        root, clock, services = Path(folder), ManualClock(_TIME_MS), _SampleServices()
        host = Host(project, root, clock, services=services, durable=False, random=Random(1))
        with closing(host):
            samples |= _deliveries(host.rt)
    return {name: samples[name] for name in template.resources if name in samples}


def _deliveries(rt: Runtime) -> Iterator[tuple[str, Any]]:
    for name, pipe in rt.project.pipes.items():
        is_webhook = connector_of(pipe.source).arrives_by == "webhook"
        function = "HttpFunction" if is_webhook else consumer_id(name)
        yield function, next(wrap(rt, name, [msgspec.json.encode(_ORDER)]))


def _queued(tasks: list[Task]) -> dict[str, Any]:
    bodies = (msgspec.json.encode(Envelope(FORMAT_VERSION, task, 1)).decode() for task in tasks)
    return {"Records": [{"eventSource": "aws:sqs", "messageId": "1", "body": b} for b in bodies]}
