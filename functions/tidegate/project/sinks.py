"""A sink."""

from typing import Literal

from pydantic import Field

from tidegate.project.values import MB, Duration, JsonPath, Model, Size, Zone
from tidegate.times import DAY_MS, MINUTE_MS

Compression = Literal["none", "gzip", "snappy", "zstd"]


class Roll(Model):
    size_bytes: Size = Field(128 * MB, alias="size", ge=MB, le=1024 * MB)
    window_ms: Duration = Field(5 * MINUTE_MS, alias="window", ge=MINUTE_MS, le=DAY_MS)


class TimeRange(Model):
    past_ms: Duration | None = Field(None, alias="past")
    future_ms: Duration | None = Field(None, alias="future")


class Sink(Model):
    bucket: str | None = None
    path: str
    timezone: Zone | None = None
    time: Literal["processing"] | JsonPath = "processing"
    time_unit: Literal["s", "ms"] | None = None
    time_range: TimeRange | None = None
    content: JsonPath = "$"
    format: Literal["jsonl", "parquet"] = "jsonl"
    columns: dict[str, str] = {}
    compression: Compression = "none"
    suffix: str | None = None
    roll: Roll = Field(default_factory=Roll)
    grace_ms: Duration = Field(2 * MINUTE_MS, alias="grace")
