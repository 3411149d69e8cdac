"""Prints replays and erases for a person."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC
from typing import TYPE_CHECKING

from tidegate.times import parse_time, to_datetime
from tidegate_ops.cli.output import print_table, say

if TYPE_CHECKING:
    from tidegate.operations.rewrites import Repair
    from tidegate.project.model import Project
    from tidegate.repair.erase.plan import Erased
    from tidegate.repair.replay.plan import Replayed


def print_repairs(found: Sequence[Repair]) -> None:
    rows = [
        (each["id"], each["target"], _status(each), each["started"], each["ended"], _note(each))
        for each in found
    ]
    print_table(["Id", "Target", "Status", "Started", "Ended", "Step or error"], rows)


def print_repair(project: Project, repair: Repair) -> None:
    say(f"{repair['id']}, of {repair['target']}: {_status(repair)}")
    if note := _note(repair):
        say(note)
    if repair["result"]:
        print_result(project, repair)
    elif repair["example"]:
        say(example_of(repair))


def print_result(project: Project, repair: Repair) -> None:
    if repair["kind"] == "replay":
        _print_replayed(project, repair["result"])
        if repair["example"]:
            say(example_of(repair))
    else:
        _print_erased(repair, repair["result"])


def example_of(repair: Repair) -> str:
    return f"One that fails is {repair['example']}"


def _print_replayed(project: Project, found: Replayed) -> None:
    zone = project.zone(project.sinks.get(found["sink"]))
    rows = [
        (f"{start:%Y-%m-%d %H:%M}", each["before"], each["after"])
        for each in found["periods"]
        for start in [to_datetime(parse_time(each["start"], UTC), zone)]
    ]
    if rows:
        print_table([f"Period ({zone})", "Rows before", "Rows after"], rows)
        say()
    verb, change = ("Would replay", "would be") if found["dry_run"] else ("Replayed", "are now")
    say(
        f"{verb} {_some(len(rows), 'period')} of {found['sink']}: "
        f"{_some(found['before'], 'row')} before, and there {change} {found['after']:,}."
    )
    if found["failing"]:
        say(f"Today's stages fail on {_some(found['failing'], 'record')} that had rows there.")
    if found["dry_run"] and found["needs_drop"]:
        say(f"It needs --drop: {found['needs_drop']}")


def _print_erased(repair: Repair, found: Erased) -> None:
    say(
        f"{'Would erase' if repair['dry_run'] else 'Erased'} {_some(found['rows'], 'row')} of "
        f"{repair['target']}, in {_some(found['objects'], 'object')}, with "
        f"{_some(found['archived'], 'archived record')} and {_some(found['failures'], 'failure')}."
    )
    if found["remaining"]:
        say("\nThese places may still hold the data:")
    for each in found["remaining"]:
        say(f"  {each['place']}")
        if each["command"]:
            say(f"    to clear it: {each['command']}")
        if each["until"]:
            say(f"    clear by {each['until']}")


def _status(repair: Repair) -> str:
    return repair["status"] + (" (dry run)" if repair["dry_run"] else "")


def _note(repair: Repair) -> str:
    amount = f": {repair['done']:,} of {repair['total']:,}" if repair["total"] else ""
    step = "" if repair["ended"] else repair["step"] + amount
    return "; ".join(filter(None, (step, repair["error"])))


def _some(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
