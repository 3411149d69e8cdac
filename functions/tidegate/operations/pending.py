"""What each part of a project still holds, so that a deployment does not remove it unawares."""

from collections import Counter
from collections.abc import Collection

from tidegate.backends import stored
from tidegate.backends.ports import Due, Task
from tidegate.journal import failures, watchlist
from tidegate.operations.pipes import pending_events
from tidegate.operations.workflows import unfinished_runs
from tidegate.runtime.alerts import alert
from tidegate.runtime.invocation import INVOCATION_MAX_MS, Runtime
from tidegate.sinks.catalog import writer_state
from tidegate.times import DAY_MS

_ALERT_EVERY_MS = 7 * DAY_MS

# By the kind of part: what happens to its data, and how to free it.
_ADVICE = {
    "pipe": "Pending events are kept for good, and failed records until `retention.failed` ends. "
    "Put the pipe or target back under the same name, and deploy: it goes on where it stopped.",
    "sink": "A sink's records are kept for good, and the logs say why they cannot be published. "
    "If a deployment took away the sink, its `bucket` or `format: parquet`, put that back until "
    "they are published, so that the writer has its permission and its library.",
    "workflow": "Runs go on, but with only today's code, libraries and permissions. "
    "Put the workflow back to see, rerun or kill them.",
    "queue": "A queue that has left the stack is kept, but nothing reads it, and its messages "
    "expire within 14 days. Put the pipe back, and move them to its new queue.",
}


def holdings(rt: Runtime) -> dict[str, str]:
    """What each `pipe:NAME`, `pipe:NAME/TARGET`, `sink:NAME` and `workflow:NAME` holds.

    That includes the parts which have left the project, unless they were discarded.
    """
    watched = watchlist.read(rt).value.parts
    parts = watchlist.parts_of(rt.project) | {p for p in watched if not watched[p].discarded}
    return _held_by(rt, parts, watched)


def stranded(rt: Runtime) -> dict[str, str]:
    """The `holdings` that will not move until a person acts."""
    present = watchlist.parts_of(rt.project)
    found = {}
    for part, held in holdings(rt).items():
        kind, _, name = part.partition(":")
        if kind == "sink":
            is_stranded = _cannot_publish(rt, name)
        elif kind == "pipe" and "/" not in name:
            # Its pending events are reported under its targets.
            held = _failed(rt, name)
            is_stranded = bool(held) and part not in present
        else:
            # A sink's writer needs neither the pipe nor the target.
            is_stranded = part not in present and not name.partition("/")[2].startswith("sink:")
        if is_stranded:
            found[part] = held
    return found


def watch(rt: Runtime, task: Task) -> None:
    """Alerts about stranded data once a week, and forgets the parts that hold nothing."""
    item, now_ms = watchlist.read(rt), rt.now_ms()
    if item.due is None or item.due.at_ms > now_ms:
        return
    parts = item.value.parts
    # The stack no longer has permission to count their messages, so each gets one alert.
    queues = {part for part in parts if watchlist.is_queue(part)}
    found = stranded(rt) | dict.fromkeys(queues, "any messages that were in it")
    alert_due = {part for part, each in parts.items() if each.alert_ms <= now_ms}
    alerted = {part: found[part] for part in alert_due & found.keys() if not parts[part].discarded}
    if alerted:
        lines = [f"{part} holds {held}." for part, held in sorted(alerted.items())]
        message = "\n".join([*lines, advice_for(rt, alerted)])
        # A crash just after this raises the alert again, for the same occasion.
        alert(rt, "data_stranded", "Data is stranded", message, occasion=str(item.due.at_ms))
    for part in alerted:
        parts[part].alert_ms = now_ms + _ALERT_EVERY_MS
    # A sink that can publish leaves the list only once it is empty, as it may yet get stuck.
    held = _held_by(rt, parts.keys() - watchlist.parts_of(rt.project), parts)
    staying = held.keys() | (found.keys() - queues) | (parts.keys() - alert_due)
    kept = {part: each for part, each in parts.items() if part in staying}
    due = Due(now_ms + watchlist.WATCH_EVERY_MS, task) if kept else None
    rt.table.write(stored.swap(item, watchlist.Watchlist(kept), due))


def advice_for(rt: Runtime, found: Collection[str]) -> str:
    """How to free these stranded parts."""
    kinds = {"queue" if watchlist.is_queue(part) else part.partition(":")[0] for part in found}
    lines = [_ADVICE[kind] for kind in sorted(kinds)]
    gone = sorted(set(found) - watchlist.parts_of(rt.project))
    if flags := [f"--discard {part}" for part in gone if not watchlist.is_queue(part)]:
        lines.append(f"To give it up: `tidegate deploy --stack {rt.stack} {' '.join(flags)}`.")
    return " ".join(lines)


def _held_by(rt: Runtime, parts: Collection[str], watched: Collection[str]) -> dict[str, str]:
    gone = (part.removeprefix("pipe:") for part in watched if part.startswith("pipe:"))
    pending: Counter[str] = Counter()
    for pipe in sorted({*rt.project.pipes, *(each.partition("/")[0] for each in gone)}):
        for target, amount in pending_events(rt, pipe).items():
            pending.update(dict.fromkeys((f"pipe:{pipe}", f"pipe:{pipe}/{target}", target), amount))
    found = {}
    for part in sorted(parts):
        kind, _, name = part.partition(":")
        runs = len(unfinished_runs(rt, name)) if kind == "workflow" else 0
        held = [
            _failed(rt, name) if kind == "pipe" and "/" not in name else "",
            f"{pending[part]:,} pending events" if pending[part] else "",
            f"{runs:,} unfinished runs" if runs else "",
        ]
        if any(held):
            found[part] = " and ".join(filter(None, held))
    return found


def _failed(rt: Runtime, pipe: str) -> str:
    failed = sum(group.value.count for group in failures.groups(rt, pipe))
    return f"{failed:,} failed records" if failed else ""


def _cannot_publish(rt: Runtime, sink: str) -> bool:
    """A writer closes no new file while an older pending file fails to publish."""
    writer = writer_state(rt, sink)
    return writer.pending_files > 0 and writer.last_key_ms <= rt.now_ms() - INVOCATION_MAX_MS
