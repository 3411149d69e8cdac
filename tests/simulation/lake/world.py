"""The lake's project, and the `columns` that deployments give its sink."""

import json
from functools import cache

from tests.simulation.driver import CODE
from tests.support.checking import project_from
from tests.support.flows import KAFKA

BEGINS = "2026-01-01T00:40:00Z"
SINK = "lake"
# Whether a type adds, widens or narrows a column depends on what the sink holds by then.
TYPES = {
    "amount": ("bigint", "double", "decimal(38,2)", "decimal(38,17)", "varchar"),
    "code": ("bigint", "varchar"),
    "tags": ("varchar[]",),
    "meta": ("json",),
    "unsent": ("bigint", "varchar"),
}


def edited(columns, random):
    """With one column declared, retyped or taken out."""
    if columns and random.random() < 0.3:
        gone = random.choice(list(columns))
        return {key: each for key, each in columns.items() if key != gone}
    key = random.choice(["amount", "amount", "code", *TYPES])
    return columns | {key: random.choice(TYPES[key])}


def project_for(columns):
    return _project(json.dumps(columns))


@cache
def _project(columns):
    text = f"""
name: shop
pipes:
  topic:
    source: {KAFKA}
    transform: [{{map: {{to: $.data.value}}}}]
    to: [{{sink: {SINK}}}]
  queue:
    source: {{type: sqs}}
    dedupe: {{key: $.data.messageBody.n}}
    transform: [{{map: {{to: $.data.messageBody}}}}]
    to: [{{sink: {SINK}}}]
sinks:
  {SINK}:
    path: "out/{{yyyy}}{{MM}}{{dd}}/{{HH}}/"
    format: parquet
    content: $.data
    time: $.data.at
    roll: {{window: 5m}}
    columns: {columns}
"""
    return project_from(CODE, text)
