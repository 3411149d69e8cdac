"""Each pipe, sink and workflow at a glance: what feeds it, how it stands, what needs a person."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal

from tidegate.errors import UsageError
from tidegate.journal import failures
from tidegate.operations.pipes import pipe_stats
from tidegate.operations.workflows import workflow_summary
from tidegate.project.model import Project
from tidegate.project.workflows import each_node, waits_of
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog
from tidegate.sinks.watermark import OVERDUE_AFTER_MS, calendar_of
from tidegate.times import iso

Json = dict[str, Any]
Level = Literal["error", "warning", "notice"]

_LATEST_RUNS = 12
_COUNTED_GROUPS_MAX = 100


def parts(rt: Runtime, after: str = "") -> Iterator[Json]:
    """Pipes, then sinks, then workflows. Each is read only when it is asked for."""
    project = rt.project
    named: dict[str, Iterable[str]] = {
        "pipe": project.pipes,
        "sink": project.sinks,
        "workflow": project.workflows,
    }
    ids = [f"{kind}:{name}" for kind, names in named.items() for name in names]
    if after and after not in ids:
        raise UsageError("the project has no such part any more; start again with no cursor")
    feeders = _feeders(project)
    for part in ids[ids.index(after) + 1 if after else 0 :]:
        kind, _, name = part.partition(":")
        standing = {"pipe": _pipe, "sink": _sink, "workflow": _workflow}[kind](rt, name)
        yield {"id": part, "kind": kind, "name": name, "after": list(feeders[part]), **standing}


def _feeders(project: Project) -> dict[str, dict[str, None]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for name, pipe in project.pipes.items():
        for target in pipe.to:
            found[target.name][f"pipe:{name}"] = None
    for name, workflow in project.workflows.items():
        for wait in waits_of(workflow):
            if wait.workflow != name:
                feeder = f"sink:{wait.sink}" if wait.sink else f"workflow:{wait.workflow}"
                found[f"workflow:{name}"][feeder] = None
        for _, node in each_node(workflow.nodes):
            if node.subflow:
                found[f"workflow:{node.subflow}"][f"workflow:{name}"] = None
    return found


def _pipe(rt: Runtime, name: str) -> Json:
    stats = pipe_stats(rt, name)
    attention = [_note("error", stats["reason"])] if "reason" in stats else []
    if stats["health"]["state"] == "failing" and not attention:
        attention.append(_note("error", f"its source is failing: {stats['health']['last_error']}"))
    attention += [
        _note("warning", f"{target['target']} is being retried after: {target['error']}")
        for target in stats["targets"]
        if "error" in target
    ]
    groups = list(islice(failures.groups(rt, name), _COUNTED_GROUPS_MAX))
    if failed := sum(group.value.count for group in groups):
        more = " or more" if len(groups) == _COUNTED_GROUPS_MAX else ""
        attention.append(_note("warning", f"{failed:,}{more} failed {_records(failed)} kept"))
    if stats["state"] == "disabled":
        attention.append(_note("notice", "it is disabled, and takes nothing in"))
    return {
        "state": stats["state"],
        "source": rt.project.pipe(name).source.type,
        "received": stats["received"],
        "pending": sum(target["pending"] for target in stats["targets"]),
        "attention": attention,
    }


def _records(count: int) -> str:
    return "record is" if count == 1 else "records are"


def _sink(rt: Runtime, name: str) -> Json:
    held, calendar = catalog.writer_state(rt, name), calendar_of(rt, name)
    until_ms, attention = held.sealed_until_ms, []
    if calendar and until_ms is not None:
        due_ms = calendar.next_seal_ms(until_ms, held.began_ms)
        if due_ms + OVERDUE_AFTER_MS <= rt.now_ms():
            why = "; ".join(catalog.why_unsealed(rt, name, calendar.period_at(until_ms)))
            attention.append(_note("warning", f"a seal was due at {iso(due_ms)}: {why}"))
    return {
        "state": "overdue" if attention else "enabled",
        "records": sum(held.delivered.values()),
        "sealed_until": None if until_ms is None else iso(until_ms),
        "attention": attention,
    }


def _workflow(rt: Runtime, name: str) -> Json:
    found = workflow_summary(rt, name, latest=_LATEST_RUNS)
    state = "frozen" if found["frozen"] else "enabled" if found["enabled"] else "disabled"
    attention = list(_about_runs(found["latest_runs"]))
    if state != "enabled":
        attention.append(_note("notice", f"it is {state}"))
    if frozen := found["frozen_nodes"]:
        attention.append(_note("notice", f"it has frozen nodes: {', '.join(frozen)}"))
    return {
        "state": state,
        "schedule": found["schedule"],
        "next_time": found["next_time"],
        "latest_runs": found["latest_runs"],
        "attention": attention,
    }


def _about_runs(newest_first: list[Json]) -> Iterator[Json]:
    """A run is left out once another has taken its place, or, if manual, once any has followed."""
    current: dict[str, Json] = {}
    for run in newest_first:
        if run["kind"] != "manual" or run is newest_first[0]:
            shares_its_time = run["kind"] in ("scheduled", "backfill", "late")
            current.setdefault(run["scheduled_time"] if shares_its_time else run["id"], run)
    runs = current.values()
    if failed := [run for run in runs if run["status"] == "failed"]:
        yield _about("error", failed, "failed", "failed")
    if stale := [run for run in runs if run["stale"]]:
        yield _about("warning", stale, "is stale", "are stale")
    if waiting := [run for run in runs if run["status"] == "not_run"]:
        yield _about("notice", waiting[::-1], "is waiting", "are waiting")


def _about(level: Level, runs: list[Json], one: str, several: str) -> Json:
    text = f"a run {one}" if len(runs) == 1 else f"{len(runs)} recent runs {several}"
    return _note(level, text, runs[0]["id"])


def _note(level: Level, text: str, run: str | None = None) -> Json:
    return {"level": level, "text": text, "run": run}
