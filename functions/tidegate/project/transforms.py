"""The steps of a pipe's `transform`."""

from typing import Any, Literal

from pydantic import Field

from tidegate.project.values import File, FunctionName, JsonPath, Model, Secret


class Split(Model):
    path: JsonPath
    separator: str | None = None


class Map(Model):
    path: JsonPath = "$.data"
    to: Any


class Replacement(Model):
    regex: str
    replace: str


class Mask(Model):
    path: JsonPath
    method: Literal["redact", "sha256", "hmac-sha256"] | Replacement = Field(alias="with")
    key: Secret | None = None


class DynamoDbTable(Model):
    dynamodb: str


class Enrich(Model):
    key: JsonPath
    table: File | DynamoDbTable = Field(alias="from")
    into: JsonPath


class Step(Model):
    """Exactly one of these."""

    split: Split | None = None
    map: Map | None = None
    mask: Mask | None = None
    enrich: Enrich | None = None
    python: FunctionName | None = None
