"""The keys that say where and how a project is deployed."""

from typing import Any

from pydantic import Field

from tidegate.project.values import MB, Duration, Model, Secret, Size, Vpc
from tidegate.times import DAY_MS


class Stack(Model):
    region: str | None = None
    profile: str | None = None
    vars: dict[str, Any] = {}


class UserRuntime(Model):
    memory_bytes: Size = Field(1024 * MB, alias="memory")
    env: dict[str, str | Secret] = {}
    vpc: Vpc | None = None
    policies: list[str | dict[str, Any]] = []


class Alerts(Model):
    sns: str | None = None
    email: str | None = None


class Retention(Model):
    runs_ms: Duration = Field(90 * DAY_MS, alias="runs")
    logs_ms: Duration = Field(30 * DAY_MS, alias="logs")
    failed_ms: Duration = Field(14 * DAY_MS, alias="failed")
