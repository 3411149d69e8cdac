"""Keeps the result of a `replace: all` for the run's own nodes, as a newer run may replace it."""

from collections.abc import Sequence
from pathlib import Path

from tidegate.lake import parquet
from tidegate.project.nodes import TableView
from tidegate.project.workflows import each_node
from tidegate.runtime.invocation import Runtime
from tidegate.tables.table import load_own
from tidegate.workflows.nodes.lake import Readable
from tidegate.workflows.nodes.sql.stamps import outermost_id, private_prefix
from tidegate.workflows.nodes.sql.tables.history import History, table_writers
from tidegate.workflows.nodes.sql.views import View
from tidegate.workflows.nodes.supervision import Supervisor
from tidegate.workflows.runs.ids import parse_id


def keep(rt: Runtime, run_id: str, table: str, parts: Sequence[Path]) -> None:
    """A crash within this fails the node, so no later one reads what is left."""
    own = parse_id(run_id).workflow
    workflows = (w for name, w in rt.project.workflows.items() if name == own or w.referenceable)
    nodes = (node for each in workflows for _, node in each_node(each.nodes))
    if any(TableView(table=table) in each.read.values() for each in nodes):
        state, prefix = rt.objects.state, _prefix(run_id, table)
        state.delete([each.key for each in state.list(prefix)])
        for number, path in enumerate(parts):
            state.create(f"{prefix}{number:06d}.parquet", parquet.content_of(path))


def own_view(supervisor: Supervisor, name: str, table: str) -> View | None:
    """Of what this run has kept, if the table now holds another run's rows."""
    rt = supervisor.rt
    is_replaced = any(w.write.replace and w.write.table == table for w in table_writers(rt.project))
    found = load_own(rt, table) if is_replaced else None
    history = History.of(found.metadata.properties if found else {})
    if not history.newest:
        return None
    run_id = outermost_id(rt, supervisor.attempt.run_id)
    if history.newest.run == run_id:
        return None
    objects = [
        Readable(None, each.key, each.size_bytes, "parquet", private_key=each.key)
        for each in rt.objects.state.list(_prefix(run_id, table))
    ]
    if not objects:
        return None
    supervisor.log.say(
        f"View {name} has this run's own rows, since {history.newest.run} has written {table}"
    )
    return View(name, objects, {})


def _prefix(run_id: str, table: str) -> str:
    return f"{private_prefix(run_id)}{table}/"
