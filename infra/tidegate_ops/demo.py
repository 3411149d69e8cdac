"""A day at the example shop, on a local clock: orders land, hours seal, a late order arrives.

The demo also gives the example a table, of each order's shipment.
"""

from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

from ruamel.yaml import YAML

from tidegate.events import exact_json
from tidegate.operations import pipes, query, runs, sinks, tables
from tidegate.times import HOUR_MS, iso, parse_time
from tidegate_ops.local.clock import set_clock
from tidegate_ops.local.host import STORE_FOLDER, Host
from tidegate_ops.project_file import PROJECT_FILE, load_project
from tidegate_ops.send.lines import Line
from tidegate_ops.send.sender import Sender

DAY = "2026-03-02"
_OPENING_HOURS = (9, 12, 15, 18)
_ORDERS_AN_HOUR = {"orders": 200, "checkout": 10}
_OBJECTS_SHOWN_MAX = 100
_SHIPMENTS = """
pipes:
  shipping:
    source: {type: http}
    to: [{sink: shipments}]
sinks:
  shipments:
    table: shipments
    content: $.data.body
    key: [order_id]
    delete_when: {data: {body: {state: [cancelled]}}}
"""
# For each of the opening hours, the state that the first orders reach.
_SHIPPED = (("packed", 100), ("shipped", 80), ("delivered", 50), ("cancelled", 2))

QUERY = (
    "select state, count(*) as orders, sum(amount) as worth "
    "from shipments join lake using (order_id) group by state order by state"
)


class Report(pipes.Stats):
    folder: str
    lake: str
    objects: list[sinks.Object]
    runs: list[runs.Run]
    reports: dict[str, object]  # by run
    tables: list[tables.TableSummary]
    rows: list[Any]  # of the query


def play(root: Path) -> Report:
    """Run the day in the example project at `root`, and report on it."""
    _add_shipments(root / PROJECT_FILE)
    project = load_project(root)
    midnight_ms = parse_time(DAY, project.zone())
    # After 02:00, so that the only scheduled run is this day's.
    clock = set_clock(root / STORE_FOLDER, midnight_ms + 3 * HOUR_MS)
    with closing(Host(project, root, clock)) as host:
        orders = _orders(host)
        for hour, (state, count) in zip(_OPENING_HOURS, _SHIPPED, strict=True):
            host.advance_to(midnight_ms + hour * HOUR_MS)
            for pipe, amount in _ORDERS_AN_HOUR.items():
                _send(host, pipe, [next(orders) for _ in range(amount)])
            ids = (f"A-{number:04d}" for number in range(1, count + 1))
            _send(host, "shipping", [{"order_id": each, "state": state} for each in ids])
        _send(host, "returns", [{"order_id": "A-0007", "reason": "too small"}])
        host.advance_to(midnight_ms + 27 * HOUR_MS)
        late = {"status": "paid", "amount": 250, "placed_at": iso(midnight_ms + 12 * HOUR_MS)}
        _send(host, "checkout", [next(orders) | late])
        host.advance_to(midnight_ms + 28 * HOUR_MS)
        return _report(host, root)


def _add_shipments(path: Path) -> None:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 100
    yaml.indent(sequence=4, offset=2)
    document = yaml.load(path)
    for section, parts in yaml.load(_SHIPMENTS).items():
        document[section].update(parts)
    yaml.dump(document, path)


def _orders(host: Host) -> Iterator[dict[str, Any]]:
    random = Random(1)
    for number in range(1, 10_000):
        is_large = number % 300 == 0
        cents = random.randrange(100_001, 200_000) if is_large else random.randrange(20_000)
        yield {
            "order_id": f"A-{number:04d}",
            "status": "test" if number % 10 == 3 else "paid",
            "amount": Decimal(cents).scaleb(-2),
            "email": f"buyer{number}@example.com",
            "placed_at": iso(host.clock.now_ms()),
        }


def _send(host: Host, pipe: str, payloads: list[dict[str, Any]]) -> None:
    lines = (Line(n, exact_json.dumps(payload)) for n, payload in enumerate(payloads, 1))
    Sender(host.rt, pipe, None, None).send(lines)


def _report(host: Host, root: Path) -> Report:
    rt = host.rt
    every_run = [run for name in rt.project.workflows for run in runs.list_runs(rt, name)]
    with query.run(rt, QUERY, note=lambda _: None) as result:
        rows = list(map(exact_json.loads, result.rows))
    return {
        "folder": str(root),
        "lake": rt.objects.bucket().locate(""),
        "objects": [
            found
            for name, sink in rt.project.sinks.items()
            if not sink.table
            for found in sinks.objects(rt, name, limit=_OBJECTS_SHOWN_MAX)[::-1]
        ],
        **pipes.stats(rt),
        "runs": every_run,
        "reports": {
            run["id"]: runs.show_run(rt, run["id"])["nodes"]["report"]["output"]
            for run in every_run
            if run["workflow"] == "revenue"
        },
        "tables": tables.summaries(rt),
        "rows": rows,
    }
