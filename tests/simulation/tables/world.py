"""The project of one seed, which has one table."""

import json
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tests.simulation.driver import CODE
from tests.simulation.lake.world import SINK
from tests.support.checking import project_from
from tests.support.flows import KAFKA

BEGINS = "2026-03-07T04:40:00Z"  # New York's clocks change a day later
TABLE = "t"
WORKFLOW = "load"
KINDS = ("appended", "upserts", "changes", "results")

_PIPES = {
    "appended": f"""
  topic:
    source: {KAFKA}
    transform: [{{map: {{to: $.data.value}}}}]
    to: [{{sink: {SINK}}}]
  queue:
    source: {{type: sqs}}
    dedupe: {{key: $.data.messageBody.n, window: 30d}}
    transform: [{{map: {{to: $.data.messageBody}}}}]
    to: [{{sink: {SINK}}}]""",
    "upserts": f"  topic: {{source: {KAFKA}, to: [{{sink: {SINK}}}]}}",
    "changes": f"  topic: {{source: {KAFKA}, unwrap: debezium, to: [{{sink: {SINK}}}]}}",
}
_ROWS = {"appended": "$.data", "upserts": "$.data.value", "changes": "$.data.after"}
_SETTINGS = {
    "appended": {"content": "$.data"},
    "upserts": {
        "content": "$.data.value",
        "key": ["k"],
        "delete_when": {"data": {"value": {"gone": [True]}}},
    },
    "changes": {"key": ["k"]},
}


class Variant(NamedTuple):
    kind: str
    period: str
    zone: str
    by_event_time: bool
    retention: str | None
    has_version: bool  # for upserts
    is_orderly: bool  # for changes: they come in order, and nothing makes one invalid
    write: str = ""  # for results: how they are written

    @classmethod
    def drawn(cls, seed, random):
        kind = KINDS[seed % len(KINDS)]
        retention = random.choice(["1s", "10m", "6h", None])
        if kind == "results":
            write = random.choice(["", "replace: all", "key: [k]"])
            return cls(kind, "day", "UTC", True, retention, False, False, write)
        return cls(
            kind,
            random.choice(["hour", "day", "day"]),
            random.choice(["UTC", "Asia/Kolkata", "America/New_York"]),
            by_event_time=random.random() < 0.6,
            retention=retention,
            has_version=kind == "upserts" and random.random() < 0.6,
            is_orderly=kind == "changes" and random.random() < 0.35,
        )

    @property
    def has_sink(self):
        return self.kind != "results"

    @property
    def has_columns(self):
        """Whether deployments edit them."""
        return self.has_sink and not self.is_orderly

    def period_of(self, time):
        """A label, which the times of one period share."""
        local = time.astimezone(ZoneInfo(self.zone))
        return local.date(), self.period == "hour" and (local.hour, local.utcoffset())

    def project_for(self, columns):
        return _project(self, json.dumps(columns))


@cache
def _project(variant, columns):
    retention = json.dumps({"snapshots": variant.retention} if variant.retention else {})
    writer = _sink(variant, columns) if variant.has_sink else _node(variant)
    return project_from(CODE, f"name: shop\nretention: {retention}{writer}")


def _sink(variant, columns):
    row = _ROWS[variant.kind]
    sink = _SETTINGS[variant.kind] | {
        "table": TABLE,
        "period": variant.period,
        "timezone": variant.zone,
        "time": f"{row}.at" if variant.by_event_time else "processing",
        "roll": {"window": "1m"},
        "columns": json.loads(columns),
        **({"version": f"{row}.v"} if variant.has_version else {}),
    }
    return f"\npipes:\n{_PIPES[variant.kind]}\nsinks:\n  {SINK}: {json.dumps(sink)}"


def _node(variant):
    return f"""
workflows:
  {WORKFLOW}:
    params: {{base: 0, first: 0, last: 0, amount: 0, at: ""}}
    max_active: 4
    nodes:
      store:
        sql: >
          select ${{workflow.base}} + k as n, k,
            ${{workflow.amount}} as amount, ${{workflow.at}} as "at"
          from range(${{workflow.first}}, ${{workflow.last}}) as keys(k)
        write: {{table: {TABLE}, {variant.write}}}
        retry: {{times: 3, interval: 30s}}
"""
