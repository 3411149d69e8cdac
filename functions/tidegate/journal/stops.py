"""A pipe that is disabled or blocked takes nothing in."""

from tidegate.errors import UnavailableError
from tidegate.journal import log
from tidegate.journal.log import Head
from tidegate.runtime.alerts import alert
from tidegate.runtime.invocation import Runtime


class PipeStoppedError(UnavailableError):
    """The pipe is disabled or blocked. Its source keeps the records."""


def require_running(pipe: str, head: Head) -> None:
    if head.disabled:
        raise PipeStoppedError(f"pipe {pipe} is disabled; `tidegate enable {pipe}` starts it")
    if head.blocked:
        raise PipeStoppedError(head.blocked)


def block(
    rt: Runtime, pipe: str, epoch: int, cause: str, outcome: str = "take its records as new"
) -> PipeStoppedError:
    """Stop the pipe until a person starts a new epoch. Returns the error to raise."""
    advice = f"{cause}; run `tidegate resume {pipe} --new-epoch` to {outcome}"
    reason = f"pipe {pipe} is blocked: {advice}"

    def change(head: Head) -> None:
        if head.epoch == epoch:
            head.blocked = reason

    head = log.read_head(rt, pipe).value
    if head.epoch == epoch and not head.blocked:
        # A crash just after this leaves the pipe running, until it meets the same cause again.
        alert(rt, "pipe_blocked", f"Pipe {pipe} is blocked", advice, occasion=f"epoch {epoch}")
        log.amend_head(rt, pipe, change)
    return PipeStoppedError(reason)
