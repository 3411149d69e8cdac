"""The settings of a sink."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from tidegate.project.addresses import as_list
from tidegate.project.values import MB, Duration, Model, Pattern, SinglePath, Size, TableName, Zone
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS

Compression = Literal["none", "gzip", "snappy", "zstd"]
Columns = Annotated[list[str], BeforeValidator(as_list)]

_LATE_WAIT_MAX_MS = 6 * HOUR_MS


class Roll(Model):
    """When a directory's records become an object: at the first of these that is reached."""

    size_bytes: Size = Field(128 * MB, alias="size", ge=MB, le=1024 * MB)
    """Their size before compression."""
    window_ms: Duration = Field(5 * MINUTE_MS, alias="window", ge=MINUTE_MS, le=DAY_MS)
    """The age of the oldest of them."""


class TimeRange(Model):
    """How far an event's own time may be from its receipt. Records outside are invalid."""

    past_ms: Duration | None = Field(None, alias="past")
    """How much earlier. By default there is no limit."""
    future_ms: Duration | None = Field(None, alias="future")
    """How much later. By default there is no limit."""


class Sink(Model):
    """Turns events into objects in a bucket, or into the rows of a table."""

    model_config = ConfigDict(
        json_schema_extra={"oneOf": [{"required": ["path"]}, {"required": ["table"]}]}
    )

    bucket: str | None = None
    """An existing bucket. By default the stack's own, and locally `data`."""
    path: str = ""
    """The directory: constants, `{yyyy}`, `{MM}`, `{dd}`, `{HH}` and `{$.json.path}`."""
    table: TableName | None = None
    """An Iceberg table, as `NAME` or `DATABASE.NAME`, in place of `path`."""
    period: Literal["day", "hour"] = "day"
    """For a table: what is sealed, and how `_time` partitions it."""
    key: Columns = []
    """For a table: it holds only the newest row for each value of these columns."""
    delete_when: Pattern | None = None
    """With `key`: an event that matches removes its key."""
    version: SinglePath | None = None
    """With `key`: the greater value wins. By default a change's log position, else intake order."""
    timezone: Zone | None = None
    """The zone of its periods, and of the time in `path`. By default the project's."""
    time: Literal["processing"] | SinglePath = "processing"
    """The time of intake, or a path to the event's own time."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """The unit of the event's own time, when that is a number."""
    assume_zone: Zone | None = None
    """The zone of the event's own time, when that has no offset."""
    time_range: TimeRange | None = None
    """Limits on the event's own time."""
    content: SinglePath = "$"
    """What is stored of each event. `$` is the whole CloudEvent."""
    format: Literal["jsonl", "parquet"] = "jsonl"
    """One JSON value a line, or Parquet."""
    columns: dict[str, str] = {}
    """The SQL type of each column, by name. A misfit is invalid; other columns are inferred."""
    compression: Compression = "none"
    """The codec. It sets the suffix: none, `.gz`, `.snappy` or `.zst`."""
    suffix: str | None = None
    """Replaces the suffix that `format` and `compression` give, as in `.jsonl.gz`."""
    roll: Roll = Field(default_factory=Roll)
    """When an object is published."""
    grace_ms: Duration = Field(2 * MINUTE_MS, alias="grace")
    """How long a period stays open after its end."""
    late_ms: Duration | None = Field(None, alias="late")
    """How long late records wait for a revision. By default `grace`, and longer for each one."""

    def late_wait_ms(self, revision: int) -> int:
        """How long late records wait to become this revision of their period."""
        if self.late_ms is not None:
            return self.late_ms
        if revision <= 2:
            return self.grace_ms
        # A grace of 0 would never grow.
        grown_ms = (self.grace_ms or MINUTE_MS) << 2 * (revision - 2)
        return max(self.grace_ms, min(grown_ms, _LATE_WAIT_MAX_MS))

    @model_validator(mode="after")
    def _one_destination(self) -> Self:
        if ("path" in self.model_fields_set) == (self.table is not None):
            raise ValueError("a sink writes to one place; give it either a path or a table")
        return self
