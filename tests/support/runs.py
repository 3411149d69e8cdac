"""Workflows whose nodes do as a test says. In a project's text, `work: NAME` is such a node."""

import io
import json
import re
from collections import Counter
from textwrap import dedent, indent
from typing import NamedTuple

from tests.support.bench import at
from tidegate.operations import backfills, runs
from tidegate.times import iso, parse_end_time

_ARN = "arn:aws:lambda:us-east-1:123456789012:function:"


class Call(NamedTuple):
    name: str
    run_id: str
    time: str
    event: dict


class Work:
    """Stands in for Lambda. `does[NAME]` gets the event, and returns the output or raises."""

    def __init__(self, clock):
        self.clock = clock
        self.calls = []
        self.does = {}
        self.failing = set()  # names, and (name, run id) pairs

    def invoke(self, FunctionName, Payload, **_):
        name, event = FunctionName.removeprefix(_ARN), json.loads(Payload)
        run_id = event["run_id"] if isinstance(event, dict) else ""  # a pipe sends a list
        self.calls.append(Call(name, run_id, iso(self.clock.now_ms()), event))
        if not self.failing.isdisjoint({name, (name, run_id)}):
            return {"FunctionError": "Unhandled", "Payload": io.BytesIO(b'"it broke"')}
        output = self.does.get(name, lambda event: name)(event)
        return {"Payload": io.BytesIO(json.dumps(output).encode())}

    @property
    def names(self):
        return [call.name for call in self.calls]

    @property
    def counts(self):
        return dict(Counter(self.names))

    def of(self, name):
        return [call for call in self.calls if call.name == name]


def project_text(workflows, top=""):
    body = re.sub(r"\bwork: (\w+)", rf'lambda: "{_ARN}\1"', dedent(workflows))
    return f"name: test\n{dedent(top)}\nworkflows:\n{indent(body, '  ')}"


class Desk:
    """A bench, with short ways to start and read runs."""

    def __init__(self, make, workflows, *, top="", **options):
        self.bench = make(project_text(workflows, top), **options)
        self.top = top
        self.work = self.bench.services.clients["lambda"] = Work(self.bench.clock)

    def __getattr__(self, name):
        return getattr(self.bench, name)

    def redeploy(self, workflows):
        self.bench.redeploy(project_text(workflows, self.top))

    def settle(self):
        self.host.settle()

    def jump_to(self, time):
        """An outage: the clock moves, and nothing works meanwhile."""
        self.clock.move_to(at(time))

    def start(self, workflow="w", **options):
        return runs.start_run(self.rt, workflow, **options)["id"]

    def run(self, workflow="w", **options):
        run_id = self.start(workflow, **options)
        self.settle()
        return run_id

    def request(self, workflow, first, last, **options):
        last_ms = parse_end_time(last, self.rt.project.zone())
        return backfills.Request(workflow, at(first), last_ms, **options)

    def backfill(self, workflow, first, last, **options):
        request = self.request(workflow, first, last, **options)
        backfill_id = backfills.start_backfill(self.rt, request)["id"]
        self.settle()
        return backfill_id

    def runs(self, workflow="w", *fields):
        """Each run's status, or the named fields."""
        found = runs.list_runs(self.rt, workflow)
        if len(fields) > 1:
            return [tuple(run[field] for field in fields) for run in found]
        return [run[fields[0] if fields else "status"] for run in found]

    def times(self, workflow="w"):
        """As `01T05:00`: the day, hour and minute, in UTC."""
        return [time[8:16] for time in self.runs(workflow, "scheduled_time")]

    def show(self, run_id):
        return runs.show_run(self.rt, run_id)

    def status(self, run_id):
        return runs.run_summary(self.rt, run_id)["status"]

    def nodes(self, run_id, field="status"):
        return {name: node[field] for name, node in self.show(run_id)["nodes"].items()}

    def why(self, run_id):
        from tidegate_ops.cli.run_views import reason_lines

        return "\n".join(reason_lines(runs.why(self.rt, run_id)["reasons"], 0))

    def put_object(self, key):
        self.rt.objects.bucket().put(key, b"x")

    def due_within(self, duration_ms):
        return [due.task for due in self.host.store.table.due(self.clock.now_ms() + duration_ms)]

    @property
    def alerts(self):
        return [subject for subject, _ in self.services.alerts]
