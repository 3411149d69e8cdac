"""What a valid template can ask of Lambda's mappings, and a live account will not do."""

from collections.abc import Iterator

from tidegate.errors import TidegateError
from tidegate.journal.log import read_head
from tidegate.project.model import Project
from tidegate.project.sources import Source, group_of
from tidegate.runtime.invocation import Runtime
from tidegate_ops.deploy.connectors import deployment_of


def doubts(project: Project) -> Iterator[str]:
    """Warnings, since only the account can tell for certain."""
    for name, pipe in project.pipes.items():
        needs = deployment_of(pipe.source)
        if example := pipe.source.placeholder:
            yield f"{example} is only an example, so nothing will read pipe {name}'s source"
        elif doubt := needs.doubt or (not project.runtime.vpc and needs.doubt_outside_vpc):
            yield f"pipe {name}: {doubt}"


def refuse_stuck_mappings(deployed: Project, project: Project, stack: str) -> None:
    for name in deployed.pipes.keys() & project.pipes.keys():
        old, new = deployed.pipes[name].source, project.pipes[name].source
        groups = {group_of(project.name, stack, name, each) for each in (old, new)}
        if problem := _stuck(old, new, is_same_group=len(groups) == 1):
            raise TidegateError(f"pipe {name}: {problem}")


def _stuck(old: Source, new: Source, *, is_same_group: bool) -> str | None:
    if old.placeholder or new.placeholder:
        return None
    before, after = deployment_of(old), deployment_of(new)
    if old.type == new.type and is_same_group:
        for key in after.fixed_by_group:
            if getattr(old, key) != getattr(new, key):
                return (
                    f"a change of `{key}` needs a new mapping, which Lambda refuses while the old "
                    "one has its consumer group; set another `group` with it"
                )
    starts = {getattr(each, "start", None) for each in (old, new)}
    if before.stream and before.stream == after.stream and len(starts) > 1:
        return "a mapping's `start` cannot change; put it back, or give the pipe a new name"
    return None


def new_origins(rt: Runtime) -> Iterator[str]:
    """`rt` has the project that is about to be deployed."""
    for name, pipe in rt.project.pipes.items():
        head, origin = read_head(rt, name).value, pipe.source.position_scope
        if origin and head.partitions and origin != head.origin:
            yield (
                f"pipe {name} holds positions in {head.origin}, so it will block at the first "
                f"record of {origin}; `tidegate resume {name} --new-epoch --stack {rt.stack}` "
                "then takes its records in"
            )
