"""The steps of a pipe's `transform`."""

import re
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from tidegate.events.errors import shown
from tidegate.events.paths import compile_path
from tidegate.events.tables import SUFFIXES
from tidegate.events.templates import compile_shape
from tidegate.project.values import File, FunctionName, JsonPath, Model, Secret

_MASK_METHODS = ("redact", "sha256", "hmac-sha256")


def _one_place(path: str) -> str:
    if not compile_path(path).singular:
        raise ValueError(
            f"{shown(path)} can find several values, and this setting takes one; "
            "use only names and indexes, as in $.data.items"
        )
    return path


def _inside_the_event(path: str) -> str:
    if compile_path(path).steps == ():
        raise ValueError("$ is the whole event; name a value inside it, as in $.data.customer")
    return path


def _regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{shown(text)} is not a regular expression ({error}); "
            "put a backslash before a character that is meant literally"
        ) from None


class Split(Model):
    path: JsonPath
    separator: str | None = None

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str) -> str:
        return _one_place(_inside_the_event(path))

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator is not None and _regex(separator).fullmatch(""):
            raise ValueError(
                f"the separator {shown(separator)} matches empty text, so it would cut everywhere; "
                r"it is a regular expression: write '\|' for a bar, and + in place of *"
            )
        return separator


class Map(Model):
    path: JsonPath = "$.data"
    to: Any

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str) -> str:
        return _one_place(path)

    @field_validator("to")
    @classmethod
    def _check_to(cls, to: Any) -> Any:
        compile_shape(to)
        return to


class Replacement(Model):
    regex: str
    replace: str

    @field_validator("regex")
    @classmethod
    def _check_regex(cls, regex: str) -> str:
        _regex(regex)
        return regex

    @field_validator("replace")
    @classmethod
    def _check_replace(cls, replace: str, info: ValidationInfo) -> str:
        try:
            if "regex" in info.data:
                _regex(info.data["regex"]).sub(replace, "")
        except (re.error, IndexError) as error:
            raise ValueError(
                f"{shown(replace)} is not a replacement for that regex ({error}); "
                r"write \1 or \g<name> for one of its groups, and \\ for a backslash"
            ) from None
        return replace


class Mask(Model):
    path: JsonPath
    method: Literal["redact", "sha256", "hmac-sha256"] | Replacement = Field(alias="with")
    key: Secret | None = None

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str) -> str:
        return _inside_the_event(path)

    @field_validator("method", mode="before")
    @classmethod
    def _choose_method(cls, method: Any) -> Any:
        """Chosen here, so that a mistake is reported once and not for each side of the union."""
        if isinstance(method, dict | Replacement):
            return Replacement.model_validate(method)
        if method not in _MASK_METHODS:
            raise ValueError(
                f"{shown(method)} is not a way to mask; "
                f"use {', '.join(_MASK_METHODS)} or {{regex: ..., replace: ...}}"
            )
        return method

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if self.method == "hmac-sha256" and self.key is None:
            raise ValueError("hmac-sha256 needs a key; add key: {secret: NAME}")
        if self.method != "hmac-sha256" and self.key is not None:
            raise ValueError("only hmac-sha256 uses a key; remove it, or use with: hmac-sha256")
        return self


class DynamoDbTable(Model):
    dynamodb: str

    @field_validator("dynamodb")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"(arn:[\w-]+:dynamodb:[\w-]+:\d{12}:table/)?[\w.-]{3,255}", name):
            raise ValueError(f"{shown(name)} is not a DynamoDB table; give its name or its ARN")
        return name


class Enrich(Model):
    key: JsonPath
    table: File | DynamoDbTable = Field(alias="from")
    into: JsonPath

    @field_validator("key", "into")
    @classmethod
    def _check_path(cls, path: str) -> str:
        return _one_place(_inside_the_event(path))

    @field_validator("table", mode="before")
    @classmethod
    def _choose_table(cls, table: Any) -> Any:
        """Chosen here, so that a mistake is reported once and not for each side of the union."""
        if isinstance(table, File | DynamoDbTable):
            return table
        if not isinstance(table, dict) or ("file" in table) == ("dynamodb" in table):
            raise ValueError("`from` names one table; write {file: x.csv} or {dynamodb: TABLE}")
        if "dynamodb" in table:
            return DynamoDbTable.model_validate(table)
        file = File.model_validate(table)
        if not file.file.lower().endswith(SUFFIXES):
            raise ValueError(f"{shown(file.file)} is not a table; use a .csv, .tsv or .json file")
        if file.file.startswith("/") or ".." in file.file.split("/"):
            raise ValueError(
                f"{shown(file.file)} would not be deployed; "
                "keep it in the project's folder, and give its path from there"
            )
        return file


class Step(Model):
    """Exactly one of these."""

    split: Split | None = None
    map: Map | None = None
    mask: Mask | None = None
    enrich: Enrich | None = None
    python: FunctionName | None = None

    @property
    def label(self) -> str:
        """How a quarantined record's reason names it."""
        return f"python {self.python}" if self.python else self._kinds()[0]

    def _kinds(self) -> list[str]:
        return [kind for kind, settings in self if settings is not None]

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kinds = self._kinds()
        if not kinds:
            raise ValueError("this step does nothing; give it split, map, mask, enrich or python")
        if len(kinds) > 1:
            raise ValueError(f"one step has {' and '.join(kinds)}; start each with its own `- `")
        return self
