"""One seed's project, and the stages that its deployments get wrong and mend."""

import json
from functools import lru_cache
from typing import NamedTuple

from tests.simulation.driver import CODE
from tests.support.checking import project_from
from tests.support.flows import KAFKA

BEGINS = "2026-01-01T03:40:00Z"
KINDS = ("lines", "parquet", "appended", "keyed")
# The pipes into each sink.
PIPES = {"main": ("topic", "queue"), "copy": ("topic",)}

_EDITS = {
    "filters": (False, True),
    "is_fussy": (False, True),
    "loses_times": (False, True),
    "lacks_key": (False, False, True),
    "is_strict": (False, True),
    "time": ("at", "paid"),
    "amount": ("whole", "quarters", "quarters", "text"),
}


class Stages(NamedTuple):
    """Each row gets the number, so it tells which deployment made it."""

    number: int = 0
    filters: bool = False  # the orders of the kind `test`
    is_fussy: bool = False  # an `odd` order is quarantined
    loses_times: bool = False  # a `vague` order is invalid
    lacks_key: bool = False  # the queue's `dedupe` quarantines all
    is_strict: bool = False  # `columns` has no room for the size of a `wordy` order
    time: str = "at"
    amount: str = "whole"

    def edited(self, random):
        names = random.sample(list(_EDITS), 3)
        changes = {name: random.choice(_EDITS[name]) for name in names}
        return self._replace(**{"lacks_key": False} | changes, number=self.number + 1)

    def mended(self):
        return Stages(self.number + 1, time=self.time, amount=self.amount)


class Sink(NamedTuple):
    name: str
    kind: str
    by_event_time: bool
    by_person: bool  # so a directory's name holds what is erased

    @classmethod
    def drawn(cls, name, kind, random):
        return cls(name, kind, random.random() < 0.75, random.random() < 0.25)

    @property
    def is_table(self):
        return self.kind in ("appended", "keyed")

    def settings(self, stages):
        path = f"out/{self.name}/{{yyyy}}{{MM}}{{dd}}T{{HH}}/" + "{$.data.who}/" * self.by_person
        table = {"table": self.name, "period": "hour"}
        keyed = {"key": ["who", "slot"], "version": "$.data.n"}
        return {
            "lines": {"path": path, "compression": "gzip"},
            "parquet": {"path": path, "format": "parquet"},
            "appended": table,
            "keyed": table | keyed | {"delete_when": {"data": {"kind": ["gone"]}}},
        }[self.kind] | {
            "content": "$.data",
            "time": f"$.data.{stages.time}" if self.by_event_time else "processing",
            "roll": {"window": "5m"},
            "columns": {"size": "bigint"} if stages.is_strict and self.kind != "lines" else {},
        }


def _pipe(name, field, stages):
    order = f"$.data.{field}"
    settings = {
        "archive": "30d",
        "transform": [
            {"map": {"to": {"order": order, "stages": stages._asdict()}}},
            {"python": "steps:as_staged"},
        ],
        "to": [{"sink": sink} for sink, pipes in PIPES.items() if name in pipes],
    }
    if stages.filters:
        settings["filter"] = {"data": {field: {"kind": [{"anything-but": "test"}]}}}
    if name == "queue":
        key = "missing" if stages.lacks_key else "n"
        settings["dedupe"] = {"key": f"{order}.{key}", "window": "30d"}
    return json.dumps(settings)[1:-1]


@lru_cache(maxsize=64)
def project_for(sinks, stages):
    text = f"""
name: shop
pipes:
  topic: {{source: {KAFKA}, {_pipe("topic", "value", stages)}}}
  queue: {{source: {{type: sqs}}, {_pipe("queue", "messageBody", stages)}}}
sinks: {json.dumps({each.name: each.settings(stages) for each in sinks})}
"""
    return project_from(CODE, text)
