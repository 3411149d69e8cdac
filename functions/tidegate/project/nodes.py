"""The settings of the kinds of node that do work outside the engine."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from tidegate.project.sources import Method
from tidegate.project.values import Model, Name, Secret


class SinkView(Model):
    sink: Name = Field(description="The sink to read.")
    periods: Literal["all"] = Field(description="Every object that the sink has published.")


class HttpCall(Model):
    url: str | Secret = Field(description="An http or https URL. Variables in it are encoded.")
    method: Method = Field("GET", description="By default GET, or POST when there is a `body`.")
    headers: dict[str, str | Secret] = Field({}, description="Request headers.")
    body: Any = Field(None, description="Text is sent as it is, and anything else as JSON.")


class AthenaJob(Model):
    query: str = Field(description="One SQL statement. Variables in it are values.")
    database: str | None = Field(None, description="The database of unqualified table names.")
    workgroup: str = Field("primary", description="The workgroup that runs it.")
    output: str | None = Field(
        None, description="Where results go, as s3://bucket/prefix/. By default the workgroup's."
    )


class GlueJob(Model):
    name: str = Field(description="The Glue job.")
    arguments: dict[str, str] = Field({}, description="The run's arguments, such as `--day`.")


class BatchJob(Model):
    queue: str = Field(description="The job queue's name or ARN.")
    definition: str = Field(description="The job definition's name, name:revision or ARN.")
    parameters: dict[str, str] = Field({}, description="Values for the definition's `Ref::` names.")


class StepFunctionsJob(Model):
    arn: str = Field(description="The ARN of a Standard state machine.")
    input: Any = Field(None, description="The execution's input. By default the node's parameters.")


class Job(Model):
    """Exactly one of these."""

    athena: AthenaJob | None = Field(None, description="An Athena query.")
    glue: GlueJob | None = Field(None, description="A run of a Glue job.")
    batch: BatchJob | None = Field(None, description="An AWS Batch job.")
    stepfunctions: StepFunctionsJob | None = Field(None, description="A Step Functions execution.")

    @model_validator(mode="after")
    def _one_service(self) -> Self:
        if sum(settings is not None for _, settings in self) != 1:
            raise ValueError(
                "a job runs on exactly one service; give one of athena, glue, batch, stepfunctions"
            )
        return self


class WaitFor(Model):
    object: str = Field(description="A key in the stack's own bucket, or s3://bucket/key.")
