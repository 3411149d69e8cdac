"""What every executor needs around an attempt: its time limit, its secrets and its log."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tidegate.backends.ports import ConflictError
from tidegate.errors import UnavailableError
from tidegate.project.model import Project
from tidegate.project.values import Secret, spell_duration, within
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS
from tidegate.workflows.definition.versions import per_project
from tidegate.workflows.nodes import contract
from tidegate.workflows.nodes.contract import Attempt, Failed, NodeError, Outcome, Waiting
from tidegate.workflows.nodes.log import Log

# What the engine needs, after the code has ended, to record the result.
_RECORDING_MS = 10 * SECOND_MS
# How often running code looks whether it was killed, and stores what it has printed.
_CHECK_IN_S = 2.0
# A flush that fails may have held the code up, so the next waits this many times as long.
_FLUSH_BACK_OFF = 10
# Anything shorter is a stand-in such as `test`, and hiding it would hide ordinary words.
_INHERITED_MIN_CHARS = 8
# Python that a script starts would otherwise keep what it prints to a pipe until it ends.
_UNBUFFERED = {"PYTHONUNBUFFERED": "1"}
_AWS_KEY = {"AWS_SECRET_ACCESS_KEY": 40}


def timed_out(attempt: Attempt) -> str:
    timeout_ms = attempt.node.timeout_ms
    if timeout_ms and (timeout_ms < contract.CODE_TIMEOUT_MAX_MS or attempt.kind.waits):
        return f"timed out after {spell_duration(timeout_ms)}; raise `timeout` if it needs longer"
    return "timed out after 14m, the most that code may take; split the work, or use a `job` node"


@per_project
def _secret_names(project: Project) -> set[str]:
    """Cached, since walking a large project takes longer than a node does."""
    return {each.secret for each in within(project, Secret)}


class Supervisor:
    """Code takes real time whatever the runtime's clock says, so its limit is kept in real time."""

    def __init__(self, rt: Runtime, attempt: Attempt) -> None:
        self.rt = rt
        self.attempt = attempt
        self.log = Log(attempt.scope.secrets)
        allowed_ms = contract.time_limit_ms(attempt.node)
        available_ms = rt.remaining_ms() - _RECORDING_MS
        self._cut_short = available_ms < allowed_ms
        self._ends_s = time.monotonic() + min(allowed_ms, available_ms) / SECOND_MS
        self._asks_s = time.monotonic() + _CHECK_IN_S
        self._flushes_s = 0.0

    def remaining_s(self) -> float:
        return max(0.0, self._ends_s - time.monotonic())

    def check(self) -> float:
        """Raises if the attempt must stop. Returns the seconds until the next call is due."""
        now_s = time.monotonic()
        if now_s >= self._ends_s:
            if self._cut_short:
                raise NodeError("timed out as its worker's time ran out; rerun it, or add `retry`")
            raise NodeError(timed_out(self.attempt))
        if now_s >= self._asks_s:
            self._asks_s = now_s + _CHECK_IN_S
            with suppress(UnavailableError):
                if self.attempt.cancelled():
                    raise NodeError("killed")
                if now_s >= self._flushes_s:
                    self.flush_log(final=False)
        return min(self._ends_s, self._asks_s) - now_s

    def flush_log(self, *, final: bool) -> None:
        """Makes the log readable before there is a result. An outage only delays that."""
        began_s = time.monotonic()
        try:
            self.attempt.flush_log(self.log.ends(final=final))
        except (UnavailableError, ConflictError):
            self._flushes_s = began_s + (time.monotonic() - began_s) * _FLUSH_BACK_OFF

    def reveal(self, value: str | Secret) -> str:
        """Returns a setting's text. If it is a secret, it is masked from here on."""
        if isinstance(value, str):
            return value
        try:
            text = self.rt.services.secret(value.secret)
        except UnavailableError as error:
            raise NodeError(str(error)) from error
        self.attempt.scope.secrets.add(text)
        return text

    def environment(self) -> dict[str, str]:
        """The environment of the user's code: ours, and `runtime.env`."""
        declared = self.rt.project.runtime.env
        # Locally every secret of the project is in our environment. Deployed, the role's key is.
        inherited = dict.fromkeys(_secret_names(self.rt.project), _INHERITED_MIN_CHARS) | _AWS_KEY
        for name, min_chars in inherited.items():
            if len(value := os.environ.get(name, "")) >= min_chars:
                self.attempt.scope.secrets.add(value)
        return {
            **_UNBUFFERED,
            **os.environ,
            **{name: self.reveal(value) for name, value in declared.items()},
        }

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private folder that lasts as long as the attempt."""
        try:
            with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
                yield Path(folder)
        except OSError as error:
            raise NodeError(f"the scratch space failed ({error}); free some disk") from error

    def conclude(self, outcome: Outcome) -> Outcome:
        outcome = replace(outcome, log=self.log.ends(final=True))
        if isinstance(outcome, Failed):
            return replace(outcome, error=self.log.brief(outcome.error))
        if isinstance(outcome, Waiting) and self.attempt.deadline_ms is not None:
            return replace(outcome, check_at_ms=min(outcome.check_at_ms, self.attempt.deadline_ms))
        return outcome
