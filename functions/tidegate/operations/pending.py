"""What each part of a project still holds, so that a deployment does not remove it unawares."""

from tidegate.operations.pipes import pipe_stats
from tidegate.operations.workflows import unfinished_runs
from tidegate.pipes import failures
from tidegate.runtime import Runtime


def holdings(rt: Runtime) -> dict[str, str]:
    """By `pipe:NAME`, `pipe:NAME/TARGET`, `sink:NAME` and `workflow:NAME`: what it holds."""
    pending: dict[str, int] = {}
    found: dict[str, str] = {}
    for pipe in rt.project.pipes:
        if failed := sum(group.value.count for group in failures.groups(rt, pipe)):
            found[f"pipe:{pipe}"] = f"{failed:,} failed records"
        for target in pipe_stats(rt, pipe)["targets"]:
            for name in (f"pipe:{pipe}", f"pipe:{pipe}/{target['target']}", target["target"]):
                pending[name] = pending.get(name, 0) + target["pending"]
    for name, amount in pending.items():
        if amount and name.startswith(("pipe:", "sink:", "workflow:")):
            _add(found, name, f"{amount:,} pending events")
    for workflow in rt.project.workflows:
        if runs := len(list(unfinished_runs(rt, workflow))):
            _add(found, f"workflow:{workflow}", f"{runs:,} unfinished runs")
    return found


def _add(found: dict[str, str], name: str, held: str) -> None:
    found[name] = f"{found[name]} and {held}" if name in found else held
