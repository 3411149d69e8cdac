"""The steps of a pipe's `transform`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from tidegate.events.errors import shown
from tidegate.events.paths import compile_path
from tidegate.events.templates import compile_shape
from tidegate.project.values import Check, File, FunctionName, JsonPath, Model, Secret, SinglePath


def _check_inside_event(path: str) -> None:
    if compile_path(path).steps == ():
        raise ValueError("$ is the whole event; name a value inside it, as in $.data.customer")


def _regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{shown(text)} is not a regular expression ({error}); "
            "put a backslash before a character that is meant literally"
        ) from None


def _check_separator(separator: str) -> None:
    if _regex(separator).fullmatch(""):
        raise ValueError(
            f"the regular expression {shown(separator)} matches empty text, so it would cut "
            r"everywhere; write '\|' for a bar, and + in place of *"
        )


def _check_table_name(name: str) -> None:
    if not re.fullmatch(r"(arn:[\w-]+:dynamodb:[\w-]+:\d{12}:table/)?[\w.-]{3,255}", name):
        raise ValueError(f"{shown(name)} is not a DynamoDB table; give its name or its ARN")


_InnerPath = Annotated[SinglePath, Check(_check_inside_event)]


class Split(Model):
    """Makes one event of each item of an array, or of each piece of a text."""

    path: _InnerPath
    """The array or text. In each new event, one item takes its place."""
    separator: Annotated[str, Check(_check_separator)] | None = None
    """The regular expression at which text is cut."""


class Map(Model):
    """Replaces a value, or adds one."""

    path: SinglePath = "$.data"
    """The value to replace."""
    to: Annotated[Any, Check(compile_shape)]
    """Any value, in which `$.x` is a lookup and `"a {$.x}"` a template."""


class Replacement(Model):
    """Masks only the parts of a text that match."""

    regex: Annotated[str, Check(_regex)]
    """A regular expression, in Python's syntax."""
    replace: str
    r"""What each match becomes; `\1` is its first group."""

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        try:
            _regex(self.regex).sub(self.replace, "")
        except (re.error, IndexError) as error:
            raise ValueError(
                f"`replace` does not fit `regex` ({error}); "
                r"write \1 or \g<name> for one of its groups, and \\ for a backslash"
            ) from None
        return self


class Mask(Model):
    """Hides values."""

    path: Annotated[JsonPath, Check(_check_inside_event)]
    """The values to hide. It may find several, as `$.data.items[*].card` does."""
    method: Literal["redact", "sha256", "hmac-sha256"] | Replacement = Field(alias="with")
    """How to hide them."""
    key: Secret | None = None
    """The key for `hmac-sha256`."""

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if self.method == "hmac-sha256" and self.key is None:
            raise ValueError("hmac-sha256 needs a key; add key: {secret: NAME}")
        if self.method != "hmac-sha256" and self.key is not None:
            raise ValueError("only hmac-sha256 uses a key; remove it, or use with: hmac-sha256")
        return self


class DynamoDbTable(Model):
    """A table with a string or number partition key, and no sort key."""

    dynamodb: Annotated[str, Check(_check_table_name)]
    """Its name or ARN."""


class Enrich(Model):
    """Looks a key up in a table, and adds what it finds to the event."""

    key: _InnerPath
    """Where the event holds the key."""
    table: File | DynamoDbTable = Field(alias="from")
    """A `.csv`, `.tsv` or `.json` file, or a DynamoDB table."""
    into: _InnerPath
    """Where the row goes. An event whose key is not in the table goes on unchanged."""


class Step(Model):
    """One step of a transform. It has exactly one of these keys."""

    split: Split | None = None
    """Make several events of one."""
    map: Map | None = None
    """Replace a value, or add one."""
    mask: Mask | None = None
    """Hide values."""
    enrich: Enrich | None = None
    """Add a row from a table."""
    python: FunctionName | None = None
    """`module:function`. It takes the event, and returns an event, a list of them, or None."""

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
            raise ValueError(f"one step has {' and '.join(kinds)}; start each with its own dash")
        return self
