"""The settings of the node kinds that take more than one value."""

from typing import Any, Literal, Self

from pydantic import model_validator

from tidegate.project.sinks import Columns
from tidegate.project.source_types.http import Method
from tidegate.project.values import Model, Name, Secret, TableName


class SinkView(Model):
    sink: Name
    """The sink to read."""
    periods: Literal["all"]
    """Every object that the sink has published."""


class TableView(Model):
    table: TableName
    """The table to read, whole."""


class TableWrite(Model):
    table: TableName
    """An Iceberg table, as `NAME` or `DATABASE.NAME`."""
    replace: Literal["all"] | None = None
    """Replace the whole table. By default, only what this node wrote for the same time."""
    key: Columns = []
    """Merge the rows into the table by these columns."""


class HttpCall(Model):
    url: str | Secret
    """An http or https URL. Variables in it are encoded."""
    method: Method = "GET"
    """By default GET, or POST when there is a `body`."""
    headers: dict[str, str | Secret] = {}
    """Request headers."""
    body: Any = None
    """Text is sent as it is, and anything else as JSON."""


class AthenaJob(Model):
    query: str
    """One SQL statement. Variables in it are values."""
    database: str | None = None
    """The database of unqualified table names."""
    workgroup: str = "primary"
    """The workgroup that runs it."""
    output: str | None = None
    """Where results go, as s3://bucket/prefix/. By default the workgroup's."""


class GlueJob(Model):
    name: str
    """The Glue job."""
    arguments: dict[str, str] = {}
    """The run's arguments, such as `--day`."""


class BatchJob(Model):
    queue: str
    """The job queue's name or ARN."""
    definition: str
    """The job definition's name, name:revision or ARN."""
    parameters: dict[str, str] = {}
    """Values for the definition's `Ref::` names."""


class StepFunctionsJob(Model):
    arn: str
    """The ARN of a Standard state machine."""
    input: Any = None
    """The execution's input. By default the node's parameters."""


class Job(Model):
    """Exactly one of these."""

    athena: AthenaJob | None = None
    """An Athena query."""
    glue: GlueJob | None = None
    """A run of a Glue job."""
    batch: BatchJob | None = None
    """An AWS Batch job."""
    stepfunctions: StepFunctionsJob | None = None
    """A Step Functions execution."""

    @model_validator(mode="after")
    def _one_service(self) -> Self:
        if sum(settings is not None for _, settings in self) != 1:
            raise ValueError(
                "a job runs on exactly one service; give one of athena, glue, batch, stepfunctions"
            )
        return self

    @property
    def chosen(self) -> tuple[str, Model]:
        """The service's key, and its settings."""
        return next((service, settings) for service, settings in self if settings is not None)


class WaitFor(Model):
    object: str
    """A key in the stack's own bucket, or s3://bucket/key."""
