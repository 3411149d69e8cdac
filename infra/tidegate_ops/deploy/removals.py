"""What a deployment would take away while it still holds something."""

from collections.abc import Collection, Mapping

from tidegate.backends.aws.clients import as_outage
from tidegate.backends.aws.resources import source_queue_output
from tidegate.errors import TidegateError, UsageError
from tidegate.journal import watchlist
from tidegate.operations.pending import holdings
from tidegate.project.model import Project
from tidegate.repair import jobs
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.state import OBJECTS
from tidegate_ops.deploy.stacks import Found
from tidegate_ops.deploy.template.consumers import failure_queue_id
from tidegate_ops.deploy.template.places import Place, Places, place_of

# What `destroy --discard` calls the replay or erase that is under way.
REPAIR = "repair"

_QUEUE_COUNTS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]


def parts_of(project: Project, outputs: Collection[str]) -> set[str]:
    """All that could hold something, by the names that --discard takes."""
    parts = {part for part in watchlist.parts_of(project) if not watchlist.is_queue(part)}
    return parts | {part for part, output in _queues(project).items() if output in outputs}


def held_in(stack: Found) -> dict[str, str]:
    """What each part of the deployed project holds, in the table or in a queue of the stack's."""
    held = holdings(stack.rt) | queued_in(stack)
    if job := jobs.current(stack.rt):
        held[REPAIR] = f"the unfinished {job.report.id}, of {job.report.target}"
    return held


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


def refuse_repaired(rt: Runtime, project: Project) -> None:
    """No flag overrides it: a repair that cannot end would stop every redrive, for good."""
    report = job.report if (job := jobs.current(rt)) else None
    if report and not _parts_named(rt.project, report.target) <= _parts_named(
        project, report.target
    ):
        raise TidegateError(
            f"this deployment would remove {report.target}, while {report.id} is under way on it; "
            f"wait until `tidegate repairs --stack {rt.stack}` shows that it has ended"
        )


def _parts_named(project: Project, target: str) -> set[str]:
    """A table also goes by the last part of its name."""
    tables = {f"table:{name}" for name in project.tables if target in (name, name.split(".")[-1])}
    return tables | ({f"sink:{target}"} if target in project.sinks else set())


def earlier_places(rt: Runtime, project: Project, noted: Places) -> Places:
    """Where the sinks of `project` wrote before. `noted` are those of the deployed template."""
    earlier = {}
    for name, sink in project.sinks.items():
        places = {each for each in noted.get(name, ()) if _has_objects(rt, name, each)}
        # It takes records until the deployment ends, so it stays even if it is empty now.
        if (deployed := rt.project.sinks.get(name)) and not deployed.table:
            places.add(place_of(deployed))
        if left := places - {place_of(sink)}:
            earlier[name] = sorted(left, key=str)
    return earlier


def _has_objects(rt: Runtime, sink: str, place: Place) -> bool:
    """The oldest come first, so it reads them all only once: when it finds none."""
    return any(place.holds(each.value.bucket, each.value.key) for each in OBJECTS.query(rt, sink))


def _queues(project: Project) -> dict[str, str]:
    """The output that would name each of a pipe's own queues, if the pipe has it."""
    sources = {f"pipe:{name}/source-queue": source_queue_output(name) for name in project.pipes}
    failures = {f"pipe:{name}/failure-queue": failure_queue_id(name) for name in project.pipes}
    return sources | failures
