"""The `sql` node: has the child query its views and check the rows, and stores the result."""

from pathlib import Path
from typing import Any

from tidegate.project.nodes import TableWrite
from tidegate.workflows.nodes import locations, reads
from tidegate.workflows.nodes.contract import Outcome, Succeeded
from tidegate.workflows.nodes.sql import writes
from tidegate.workflows.nodes.sql.breaches import report
from tidegate.workflows.nodes.sql.literals import render_sql
from tidegate.workflows.nodes.supervision import Supervisor


def start(supervisor: Supervisor) -> Outcome:
    attempt = supervisor.attempt
    text = render_sql(str(attempt.node.sql), attempt.scope)
    if isinstance(attempt.node.write, TableWrite):
        return _to_table(supervisor, text, attempt.node.write)
    if attempt.node.directory is None:
        with supervisor.scratch() as scratch:
            return Succeeded(_query(supervisor, text, scratch, None))
    directory = locations.write_directory(
        supervisor.rt.project, attempt.node.directory, attempt.scope
    )
    write = writes.Write(supervisor, directory)
    with supervisor.scratch() as scratch:
        result = {"path": str(scratch / "result.parquet"), "stamp": write.footer_text}
        output = {"path": str(directory), "rows": _query(supervisor, text, scratch, result)}
        newer = write.store(Path(result["path"]))
    if newer is None:
        return Succeeded(output)
    supervisor.log.say(
        f"{directory} holds the result of a newer run, {newer}, and is left as it is. "
        "Only this run's own nodes get these rows, when they `read` it"
    )
    return Succeeded(output | {"superseded_by": newer})


def _to_table(supervisor: Supervisor, text: str, settings: TableWrite) -> Outcome:
    from tidegate.workflows.nodes.sql.tables.write import Write

    write, time_ms = Write(supervisor, settings), supervisor.attempt.scheduled_ms
    with supervisor.scratch() as scratch:
        folder = scratch / "result"
        result = {"folder": str(folder), "key": settings.key, "time_ms": time_ms}
        answer = _query(supervisor, text, scratch, result)
        return Succeeded(write.store(answer, folder, reads.memory_bytes(supervisor)))


def _query(supervisor: Supervisor, text: str, scratch: Path, result: dict[str, Any] | None) -> Any:
    attempt = supervisor.attempt
    conditions = [render_sql(each, attempt.scope) for each in attempt.node.expect]
    named = "\n".join([text, *conditions]).lower()
    views = [name for name in reads.view_names(attempt) if name.lower() in named]

    def explain(breaches: str) -> bytes:
        return report(attempt, supervisor.log, breaches).encode()

    task = {"sql": text, "expect": conditions, "result": result}
    return reads.query(supervisor, task, views, scratch, {"explain": explain})
