"""The keys that say where and how a project is deployed."""

import re
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import quote, urlsplit

from pydantic import Field, field_validator, model_validator

from tidegate.project.values import MB, Check, Duration, Model, Secret, Size, Vpc
from tidegate.times import DAY_MS, SECOND_MS

# Lambda allows a function 4 KB of variables, and Tidegate's own take the rest.
ENV_MAX_BYTES = 2500

_SET_FOR_YOU = re.compile(
    r"(TIDEGATE|AWS_LAMBDA)_.*|LAMBDA_(TASK_ROOT|RUNTIME_DIR)"
    r"|AWS_(REGION|DEFAULT_REGION|EXECUTION_ENV|SESSION_TOKEN|ACCESS_KEY(_ID)?|SECRET_ACCESS_KEY)"
)
_STATEMENT_KEYS = {"Statement", "Action", "NotAction"}


def _spelt_as(pattern: str, what: str, example: str) -> Check:
    def check(text: str) -> None:
        if "://" in text:  # it is not repeated, as it may be a webhook's
            raise ValueError(f"a URL is not {what}; write {example}, or put it in alerts.webhook")
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {what}; write it as {example}")

    return Check(check)


Region = Annotated[str, _spelt_as(r"[a-z]+(-[a-z]+)+-[0-9]+", "an AWS region", "eu-west-1")]
Email = Annotated[str, _spelt_as(r"[^@\s,;]+@[^@\s,;]+", "one email address", "ops@example.com")]
Topic = Annotated[
    str,
    _spelt_as(
        r"arn:aws[a-z-]*:sns:[a-z0-9-]+:[0-9]+:[\w-]+",
        "the ARN of a standard SNS topic",
        "arn:aws:sns:REGION:ACCOUNT:NAME",
    ),
]


class WebhookAddress(NamedTuple):
    has_tls: bool
    host: str
    port: int
    target: str  # the path and the query

    @property
    def is_loopback(self) -> bool:
        return bool(re.fullmatch(r"localhost|::1|127(\.[0-9]+){3}", self.host))


def parse_webhook(text: str) -> WebhookAddress:
    """Raises a `ValueError` that repeats nothing of `text`."""
    # A secret that was stored from a file may have a BOM, and end in a line break.
    url = text.strip("\ufeff \t\r\n")
    wrong = ValueError("it is not one http(s) URL; give only the address, as https://HOST/PATH")
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise wrong from None
    if parts.scheme not in ("http", "https") or not host or " " in url or not url.isprintable():
        raise wrong
    if parts.username is not None:
        raise ValueError("a login in the URL is not sent; put a token in its path or its query")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    has_tls = parts.scheme == "https"
    port = port or (443 if has_tls else 80)
    return WebhookAddress(has_tls, host, port, quote(target, safe="%/?:@!$&'()*+,;=[]"))


class Stack(Model):
    """One deployment of the project."""

    region: Region | None = None
    """By default, the region of your AWS configuration."""
    profile: str | None = None
    """A profile of your AWS configuration."""
    vars: dict[str, Any] = {}
    """Values that replace the project's `vars` on this stack."""


class UserRuntime(Model):
    """For the functions that run your code, which is trusted."""

    memory_bytes: Size = Field(1024 * MB, alias="memory", ge=128 * MB, le=10_240 * MB)
    """Lambda's memory size. CPU grows with it."""
    sink_memory_bytes: Size | None = Field(None, alias="sink_memory", ge=512 * MB, le=10_240 * MB)
    """That of the sinks' writer. By default 1GB, or 2GB if a sink writes Parquet."""
    env: dict[str, str | Secret] = {}
    """Environment variables. A secret is read at run time, and never reaches the template."""
    vpc: Vpc | None = None
    """Where these functions run. It needs a route to DynamoDB, S3 and SQS."""
    policies: list[str | dict[str, Any]] = []
    """Managed policies by name or ARN, or IAM statements. What the file names needs none."""

    @field_validator("env")
    @classmethod
    def _check_env(cls, env: dict[str, str | Secret]) -> dict[str, str | Secret]:
        for name in env:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]+", name):
                raise ValueError(
                    f"{name!r} cannot name a variable on Lambda; "
                    "use two or more letters, digits and _, starting with a letter"
                )
            if _SET_FOR_YOU.fullmatch(name):
                raise ValueError(f"{name} is set by Lambda or by Tidegate; choose another name")
        plain = [name + value for name, value in env.items() if isinstance(value, str)]
        if len("".join(plain).encode()) > ENV_MAX_BYTES:
            raise ValueError(
                f"the variables come to more than {ENV_MAX_BYTES:,} bytes; "
                "move the long ones to a file or a secret"
            )
        return env

    @field_validator("policies")
    @classmethod
    def _check_policies(cls, policies: list[str | dict[str, Any]]) -> list[str | dict[str, Any]]:
        for policy in policies:
            if isinstance(policy, dict) and _STATEMENT_KEYS.isdisjoint(policy):
                raise ValueError(
                    "this is not an IAM statement; write {Action: s3:GetObject, Resource: ARN}, "
                    "or a managed policy's name or ARN"
                )
        return policies


class Alerts(Model):
    """Who is told of failures: a `webhook`, one of `sns` and `email`, or both."""

    sns: Topic | None = None
    """An existing topic, in the stack's region."""
    email: Email | None = None
    """An address, for which the stack makes a topic."""
    webhook: Annotated[str, Check(parse_webhook)] | Secret | None = None
    """A URL that takes JSON as Slack's incoming webhooks do, or a secret that holds one."""

    @model_validator(mode="after")
    def _check_destination(self) -> Self:
        if self.sns and self.email:
            raise ValueError("there is one topic; give either sns: ARN or email: ADDRESS")
        if not (self.sns or self.email or self.webhook):
            raise ValueError("they go nowhere; give webhook: URL, sns: ARN or email: ADDRESS")
        return self


class Retention(Model):
    """How long things are kept."""

    runs_ms: Duration = Field(90 * DAY_MS, alias="runs", ge=SECOND_MS)
    """Ended runs, with their outputs."""
    logs_ms: Duration = Field(30 * DAY_MS, alias="logs", ge=SECOND_MS)
    """Logs. CloudWatch rounds this up to a period that it offers."""
    failed_ms: Duration = Field(14 * DAY_MS, alias="failed", ge=SECOND_MS)
    """Quarantined records and dead letters, which may hold unmasked data."""
    snapshots_ms: Duration = Field(3 * DAY_MS, alias="snapshots", ge=SECOND_MS)
    """A table's earlier snapshots, and the files that only they name."""
