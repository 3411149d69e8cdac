"""The aws backend, opened on one stack."""

from pathlib import Path

from tidegate.backends.aws.clients import Clients
from tidegate.backends.aws.objects import S3Store
from tidegate.backends.aws.queue import SqsQueue
from tidegate.backends.aws.resources import Resources
from tidegate.backends.aws.services import AwsServices
from tidegate.backends.aws.table import DynamoTable
from tidegate.backends.clocks import WallClock
from tidegate.project.model import Project
from tidegate.runtime import Runtime


def runtime_on(clients: Clients, resources: Resources, project: Project, root: Path) -> Runtime:
    """It makes no call and no client. Use `lasting` to give it a deadline."""
    return Runtime(
        project=project,
        root=root,
        stack=resources.stack,
        table=DynamoTable(clients, resources.table),
        objects=S3Store(clients, resources.lake_bucket, resources.state_bucket),
        queue=SqsQueue(clients, resources.queue_urls),
        clock=WallClock(),
        services=AwsServices(clients, project.name, resources),
        deadline_ms=0,
        live=True,
    )
