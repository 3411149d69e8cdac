"""Test a project with pytest, on a simulated clock. `Client` is the only public name here."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from tidegate.backends.clocks import ManualClock
from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.operations import backfills, pipes, runs
from tidegate.operations.logs import node_logs
from tidegate.operations.runs import Run, RunDetail
from tidegate.project.values import Secret, parse_duration
from tidegate.runtime.services import LocalServices
from tidegate.times import iso, parse_end_time, parse_time
from tidegate.workflows.nodes import lake
from tidegate_ops.cli.follower import follow_backfill, follow_run
from tidegate_ops.cli.run_views import reason_lines
from tidegate_ops.cli.session import Session
from tidegate_ops.local.code import edited_modules, forget_code, use_code
from tidegate_ops.local.host import Host
from tidegate_ops.project_file import load_project
from tidegate_ops.send.lines import Line
from tidegate_ops.send.sender import Sender

__all__ = ["Client"]


class _Services(LocalServices):
    def __init__(self, secrets: Mapping[str, str]) -> None:
        super().__init__()
        self.secrets = secrets
        self.alerts: list[str] = []

    def secret(self, name: str) -> str:
        return self.secrets[name] if name in self.secrets else super().secret(name)

    def alert(self, subject: str, message: str) -> None:
        self.alerts.append(subject)

    def may_post_to(self, webhook: str | Secret) -> bool:
        """Never to a secret of the environment, which in CI may be the real one."""
        if isinstance(webhook, Secret):
            return webhook.secret in self.secrets
        return super().may_post_to(webhook)


class Client:
    """The project in `root`, with an empty store of its own that goes when it is closed.

    Schedules start at `now`. Times without an offset are in the project's zone.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        *,
        now: str = "2026-01-01",
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        folder = Path(root).resolve()
        project = load_project(folder)
        if edited_modules():
            forget_code()
        self._zone = project.zone()
        self._clock = ManualClock(parse_time(now, self._zone))
        self._services = _Services(secrets or {})
        self._scratch = TemporaryDirectory(prefix="tidegate-test-")
        scratch = Path(self._scratch.name)
        self._host = Host(
            project, folder, self._clock, folder=scratch, services=self._services, durable=False
        )
        self._session = Session(self._host.base, self._host)

    @property
    def now(self) -> str:
        """The clock's time, as `2026-11-01T05:00:00Z`."""
        return iso(self._clock.now_ms())

    @property
    def alerts(self) -> list[str]:
        """The subject of each alert so far."""
        return list(self._services.alerts)

    def send(self, pipe: str, payloads: Iterable[Any], *, partition: int | None = None) -> None:
        """Bytes and text go as they are, and anything else as JSON. `advance` delivers them."""
        if isinstance(payloads, str | bytes | Mapping):
            raise TypeError("send takes a list of payloads; put this one in a list")
        use_code(self._host.base.root)
        sender = Sender(self._host.rt, pipe, partition, None)
        sender.send(Line(number, _body(each)) for number, each in enumerate(payloads, 1))
        for refusal in sender.report.refusals:
            raise TidegateError(f"payload {refusal['line']} was not taken: {refusal['reason']}")

    def advance(self, until: str) -> None:
        """Do all the work that is due within a duration, such as `2h`, or until a time."""
        use_code(self._host.base.root)
        until_ms = None
        with suppress(ValueError):
            until_ms = self._clock.now_ms() + parse_duration(until)
        self._host.advance_to(self._session.time(until) if until_ms is None else until_ms)

    def rows(self, sink: str) -> list[Any]:
        """The records of every object that the sink has published, or a table's rows."""
        rt = self._host.rt
        is_table = sink in rt.project.tables and sink not in rt.project.sinks
        if table := sink if is_table else rt.project.sink(sink).table:
            chunks = lake.table_records(rt, table)
        else:
            chunks = (c for each in lake.all_objects(rt, sink) for c in lake.lines_of(rt, each))
        return [exact_json.loads(line) for chunk in chunks for line in chunk.splitlines() if line]

    def stats(self, pipe: str) -> pipes.PipeStats:
        """One pipe's counts, as in `tidegate stats --json`."""
        return pipes.pipe_stats(self._host.rt, pipe)

    def run(
        self,
        workflow: str,
        *,
        at: str | None = None,
        params: Mapping[str, Any] | None = None,
        nodes: Sequence[str] = (),
        input: Any = None,
    ) -> RunDetail:
        """A manual run, to its end. Returns as `show`; a failed run raises nothing."""
        use_code(self._host.base.root)
        at_ms = None if at is None else self._session.time(at)
        started = runs.start_run(
            self._host.rt, workflow, at_ms=at_ms, params=params, nodes=nodes, input_value=input
        )
        follow_run(self._session, started["id"])
        return self.show(started["id"])

    def backfill(
        self,
        workflow: str,
        first: str,
        last: str,
        *,
        nodes: Sequence[str] = (),
        downstream: bool = False,
    ) -> list[Run]:
        """A backfill, to its end. Returns its runs, as `runs`."""
        use_code(self._host.base.root)
        first_ms, last_ms = self._session.time(first), parse_end_time(last, self._zone)
        request = backfills.Request(workflow, first_ms, last_ms, nodes, downstream)
        started = backfills.start_backfill(self._host.rt, request)
        follow_backfill(self._session, started["id"])
        return backfills.backfill_runs(self._host.rt, started["id"])

    def runs(self, workflow: str) -> list[Run]:
        """As `tidegate runs --json`."""
        return runs.list_runs(self._host.rt, workflow)

    def show(self, run_id: str) -> RunDetail:
        """As `tidegate show --json`."""
        return runs.show_run(self._host.rt, run_id)

    def logs(self, run_id: str, node: str) -> str:
        """The logs of all the node's attempts."""
        attempts = node_logs(self._host.rt, run_id, node)["attempts"]
        return "".join(attempt["log"] for attempt in attempts)

    def why(self, run_id: str) -> str:
        """As `tidegate why` prints its reasons."""
        return "\n".join(reason_lines(runs.why(self._host.rt, run_id)["reasons"], depth=0))

    def close(self) -> None:
        self._host.close()
        self._scratch.cleanup()
        forget_code()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _body(payload: Any) -> bytes:
    if isinstance(payload, bytes):
        return payload
    return payload.encode() if isinstance(payload, str) else exact_json.dumps(payload)
