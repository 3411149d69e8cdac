"""Whether the AWS resources that the project names exist."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tidegate.project.addresses import region_of
from tidegate.project.model import Project
from tidegate.project.transforms import DynamoDbTable
from tidegate.project.values import within
from tidegate_ops.deploy import stacks, usage
from tidegate_ops.deploy.connectors import deployment_of
from tidegate_ops.deploy.existence import BUCKET, TABLE, TOPIC, Kind
from tidegate_ops.doctor.findings import Finding, NotChecked, Results, attempt
from tidegate_ops.doctor.target import Target

_ACCOUNT = re.compile(r"[:/]([0-9]{12})[:/]")
_BUCKET = re.compile(r"s3://([a-z0-9.-]+)/")


class _Named(NamedTuple):
    kind: Kind
    name: str
    user: str
    source_of: str | None = None  # the pipe that reads it


def check_resources(target: Target) -> Results:
    for named in dict.fromkeys(_named(target.project)):
        yield from attempt(_check(target, named))


def _named(project: Project) -> Iterator[_Named]:
    read = [(f"pipe {name}", name, pipe.source) for name, pipe in project.pipes.items()]
    sent_to = [("a forward or `dead_letter`", None, each) for each in usage.destinations(project)]
    for user, pipe, peer in (*read, *sent_to):
        for kind, name in deployment_of(peer).resources.items():
            if name:
                yield _Named(kind, name, user, pipe)
    for table in within(project.pipes, DynamoDbTable):
        yield _Named(TABLE, table.dynamodb, "an `enrich` step")
    for name, sink in project.sinks.items():
        if sink.bucket:
            yield _Named(BUCKET, sink.bucket, f"sink {name}")
    for node in usage.nodes_of(project):
        for path in (node.write, node.wait_for and node.wait_for.object, *node.read.values()):
            if isinstance(path, str) and (bucket := _BUCKET.match(path)):
                yield _Named(BUCKET, bucket[1], "a node")
    if project.alerts and project.alerts.sns:
        yield _Named(TOPIC, project.alerts.sns, "`alerts`")


def _check(target: Target, named: _Named) -> Results:
    what, here = f"{named.kind.noun} {named.name}", stacks.region_of(target.clients)
    region, account = region_of(named.name) or here, _ACCOUNT.search(named.name)
    is_foreign = ":" in named.name and account and account[1] != target.account
    if region != here and named.source_of:
        problem = f"{named.user} reads {what}, but Lambda reads only sources in its own region"
        yield Finding(problem, f"set stacks.{target.stack}.region to {region}")
    elif region != here or is_foreign:
        yield NotChecked(f"{what} is in another region or account")
    elif not named.kind.has(target.clients, named.name):
        yield Finding(
            f"{named.user} names {what}, which does not exist in {here}",
            "create it, or mend its name in the project",
            # CloudFormation cannot make a mapping, rule or subscription on what is not there.
            stops_deploy=named.source_of is not None and target.is_new_source(named.source_of),
        )
