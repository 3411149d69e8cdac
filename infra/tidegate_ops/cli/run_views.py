"""Draws runs in the terminal: lists, a run's graph, a node's logs, and the reasons of `why`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from tidegate.events import exact_json
from tidegate.times import MINUTE_MS, SECOND_MS
from tidegate_ops.cli.output import print_table, say

# Every command imports this module, and most start without the engine.
if TYPE_CHECKING:
    from tidegate.operations.logs import Attempt, NodeLogs
    from tidegate.operations.runs import Reason, Run, RunDetail, RunNode

_STYLES = {
    "succeeded": "green",
    "failed": "bold red",
    "running": "cyan",
    "waiting_time": "yellow",
    "frozen": "blue",
}
_RAILS_MAX = 16
_PREVIEW_CHARS = 60


def print_runs(runs: Sequence[Run]) -> None:
    rows = [
        (
            run["id"],
            run["kind"],
            run["scheduled_time"],
            _status(run),
            run["started"],
            run["ended"],
            _took(run),
        )
        for run in runs
    ]
    print_table(["Run", "Kind", "Scheduled", "Status", "Started", "Ended", "Took"], rows)


def print_run(run: RunDetail) -> None:
    say(f"{run['id']}: {_status(run).plain}")
    started = f", started {run['started']}" if run["started"] else ""
    took = f", took {_took(run)}{'' if run['ended'] else ' so far'}" if run["started"] else ""
    say(f"{run['kind'].capitalize()} run for {run['scheduled_time']}{started}{took}")
    for name, value in run["params"].items():
        say(f"  {name} = {_preview(value)}")
    if run["input"] is not None:
        say(f"Input: {_preview(run['input'])}")
    say()
    nodes = run["nodes"]
    rows = [
        (
            Text(label),
            node["kind"],
            _status(node) if node["included"] else "left out",
            node["attempts"] or None,
            _short(node["started"], run["started"]),
            _short(node["ended"], run["started"]),
            _preview(node["error"] or node["output"]),
        )
        for name, label in draw_graph({name: node["after"] for name, node in nodes.items()})
        for node in [nodes[name]]
    ]
    print_table(["Node", "Kind", "Status", "Attempts", "Started", "Ended", "Output or error"], rows)


def print_logs(logs: NodeLogs) -> None:
    if not logs["attempts"]:
        say(f"Node {logs['node']} has not run")
    for attempt in logs["attempts"]:
        say(attempt_heading(attempt))
        if attempt["log"]:
            say(attempt["log"].replace("\r\n", "\n").removesuffix("\n"))
        if attempt["error"]:
            say(f"--- {attempt['error']}")


def attempt_heading(attempt: Attempt) -> str:
    since = f", started {attempt['started']}" if attempt["started"] else ""
    return f"--- Attempt {attempt['attempt']}: {attempt['status']}{since}"


def reason_lines(reasons: Sequence[Reason], depth: int = 1) -> Iterator[str]:
    for reason in reasons:
        first, *rest = reason["text"].splitlines()
        yield "  " * depth + first
        # Deeper than the reasons under it, so that a line of an error is not taken for one.
        yield from (line and "  " * (depth + 2) + line for line in rest)
        yield from reason_lines(reason["because"], depth + 1)


def draw_graph(parents: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Each node with its line, parents first. A rail runs down from a node to its last child."""
    order = _parents_first(parents)
    last_child = {parent: name for name in order for parent in parents[name]}
    rails: list[str | None] = []
    lines = []
    for name in order:
        joined = {rails.index(parent) for parent in parents[name]}
        closing = {at for at in joined if last_child[rails[at] or ""] == name}
        free = [at for at, rail in enumerate(rails) if rail is None]
        own = min(closing or free or [len(rails)])
        rails += [None] * (own + 1 - len(rails))
        if len(rails) > _RAILS_MAX:
            return [(each, _in_words(each, parents[each])) for each in order]
        lines.append(_line(rails, own, joined, closing))
        rails = [None if at in closing else rail for at, rail in enumerate(rails)]
        rails[own] = name if name in last_child else None
    width = max(map(len, lines), default=0)
    return [(name, f"{line:<{width}} {name}") for name, line in zip(order, lines, strict=True)]


def _line(rails: list[str | None], own: int, joined: set[int], closing: set[int]) -> str:
    left, right = min({own, *joined}), max({own, *joined})
    cells = []
    for at, rail in enumerate(rails):
        side = 0 if at == left else 2 if at == right else 1
        if at == own:
            cell = "●"
        elif at in joined:
            cell = ("╰┴╯" if at in closing else "├┼┤")[side]
        else:
            cell = "│" if rail else "─" if left < at < right else " "
        cells.append(cell + ("─" if left <= at < right else " "))
    return "".join(cells).rstrip()


def _in_words(name: str, parents: Sequence[str]) -> str:
    more = f" and {len(parents) - 3} more" if len(parents) > 3 else ""
    return f"{name} ← {', '.join(parents[:3])}{more}" if parents else name


def _parents_first(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """As near to the order of the file as the edges allow."""
    ordered: dict[str, None] = {}
    pending = list(parents)[::-1]
    while pending:
        missing = [parent for parent in parents[pending[-1]] if parent not in ordered]
        if missing:
            pending += reversed(missing)
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def _status(subject: Run | RunNode) -> Text:
    stale = " (stale)" if subject.get("stale") else ""
    return Text(subject["status"] + stale, style=_STYLES.get(subject["status"], "dim"))


def _took(run: Run) -> str | None:
    if (took_ms := run["took_ms"]) is None:
        return None
    if took_ms < MINUTE_MS:
        return f"{took_ms // 100 / 10:g}s"
    minutes, seconds = divmod(took_ms // SECOND_MS, 60)
    return f"{minutes}m {seconds}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60}m"


def _short(time: str | None, run_started: str | None) -> str | None:
    """Without the date, on the day that the run started."""
    return time and time.removeprefix((run_started or "")[: len("2026-11-01T")])


def _preview(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else exact_json.dumps(value).decode()
    text = " ".join(text[: _PREVIEW_CHARS * 4].split())
    return text if len(text) <= _PREVIEW_CHARS else f"{text[: _PREVIEW_CHARS - 3]}..."
