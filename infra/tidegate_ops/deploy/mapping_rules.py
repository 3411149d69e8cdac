"""What a valid template can ask of Lambda's mappings, and a live account will not do."""

from collections.abc import Iterator

from tidegate.errors import TidegateError
from tidegate.journal.log import read_head
from tidegate.project.model import Project
from tidegate.project.sources import KafkaSource, Source, group_of
from tidegate.runtime.invocation import Runtime
from tidegate_ops.deploy.template.grants import stream_of


def doubts(project: Project) -> Iterator[str]:
    """Warnings, since only the account can tell for certain."""
    for name, pipe in project.pipes.items():
        source = pipe.source
        if example := source.placeholder:
            yield f"{example} is only an example, so nothing will read pipe {name}'s source"
        elif isinstance(source, KafkaSource) and (doubt := _kafka_doubt(project, source)):
            yield f"pipe {name}: {doubt}"


def _kafka_doubt(project: Project, source: KafkaSource) -> str | None:
    if source.brokers and not (source.auth or source.vpc):
        return "Lambda refuses self-managed brokers with neither `auth` nor `vpc`; add one"
    if source.cluster and source.auth:
        return (
            "MSK takes a password only from a secret of its own; leave out `auth` to use IAM, "
            "or name its `brokers` with `vpc` and `auth`"
        )
    if source.cluster and not (source.vpc or project.runtime.vpc):
        return "unless the cluster is public, sealing by event time cannot probe it; add `vpc`"
    return None


def refuse_stuck_mappings(deployed: Project, project: Project, stack: str) -> None:
    for name in deployed.pipes.keys() & project.pipes.keys():
        old, new = deployed.pipes[name].source, project.pipes[name].source
        groups = {group_of(project.name, stack, name, each) for each in (old, new)}
        if problem := _stuck(old, new, is_same_group=len(groups) == 1):
            raise TidegateError(f"pipe {name}: {problem}")


def _stuck(old: Source, new: Source, *, is_same_group: bool) -> str | None:
    if old.placeholder or new.placeholder:
        return None
    if isinstance(old, KafkaSource) and isinstance(new, KafkaSource) and is_same_group:
        for key in ("topic", "brokers", "cluster", "start"):
            if getattr(old, key) != getattr(new, key):
                return (
                    f"a change of `{key}` needs a new mapping, which Lambda refuses while the old "
                    "one has its consumer group; set another `group` with it"
                )
    elif _stream(old) and _stream(old) == _stream(new) and _start(old) != _start(new):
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


def _stream(source: Source) -> object:
    return stream_of(source) or (source.dynamodb if source.type == "cdc" else None)


def _start(source: Source) -> object:
    return getattr(source, "start", None)
