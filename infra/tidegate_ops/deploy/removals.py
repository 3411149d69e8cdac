"""What a deployment would take away while it still holds something."""

from collections.abc import Collection, Mapping

from tidegate.backends.aws.clients import as_outage
from tidegate.backends.aws.resources import source_queue_output
from tidegate.errors import TidegateError, UsageError
from tidegate.journal import watchlist
from tidegate.operations.pending import holdings
from tidegate.project.model import Project
from tidegate_ops.deploy import repairs
from tidegate_ops.deploy.stacks import Found
from tidegate_ops.deploy.template.consumers import failure_queue_id

_QUEUE_COUNTS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]


def parts_of(project: Project, outputs: Collection[str]) -> set[str]:
    """All that could hold something, by the names that --discard takes."""
    parts = {part for part in watchlist.parts_of(project) if not watchlist.is_queue(part)}
    return parts | {part for part, output in _queues(project).items() if output in outputs}


def held_in(stack: Found) -> dict[str, str]:
    """What each part of the deployed project holds, in the table or in a queue of the stack's."""
    return holdings(stack.rt) | queued_in(stack) | repairs.under_way(stack.rt)


def queued_in(stack: Found) -> dict[str, str]:
    held = {}
    for part, output in _queues(stack.rt.project).items():
        if url := stack.outputs.get(output):
            sqs = stack.rt.services.client("sqs")
            with as_outage(url):
                reply = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=_QUEUE_COUNTS)
            if messages := sum(int(reply["Attributes"].get(name, 0)) for name in _QUEUE_COUNTS):
                held[part] = f"{messages:,} messages"
    return held


def losses(held: Mapping[str, str], kept: Collection[str]) -> dict[str, str]:
    """A pipe that goes stands for its targets, so one flag is enough for it."""
    lost = {part: what for part, what in held.items() if part not in kept}
    return {
        part: what
        for part, what in sorted(lost.items())
        if part.endswith("-queue") or "/" not in part or part.partition("/")[0] not in lost
    }


def refuse_losses(
    lost: Mapping[str, str],
    discard: Collection[str],
    known: Collection[str],
    *,
    action: str = "this deployment",
    advice: str = "Put it back until it is empty (`tidegate disable` stops new work)",
) -> None:
    """`known` is every part of the deployed project."""
    if unknown := sorted(set(discard) - {*known, *lost}):
        raise UsageError(
            f"--discard {unknown[0]} names nothing in the deployed project; "
            f"use one of {', '.join(sorted(lost or known))}"
        )
    if refused := [part for part in lost if part not in discard]:
        raise TidegateError(
            f"{action} would remove what still holds data:\n"
            + "".join(f"  {part} holds {lost[part]}\n" for part in refused)
            + f"{advice}, or add "
            + " ".join(f"--discard {part}" for part in refused)
        )


def _queues(project: Project) -> dict[str, str]:
    """The output that would name each of a pipe's own queues, if the pipe has it."""
    sources = {f"pipe:{name}/source-queue": source_queue_output(name) for name in project.pipes}
    failures = {f"pipe:{name}/failure-queue": failure_queue_id(name) for name in project.pipes}
    return sources | failures
