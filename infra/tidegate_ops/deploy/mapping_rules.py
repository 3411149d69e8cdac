"""What a valid template can ask of Lambda's mappings, and a live account will not do."""

from collections.abc import Iterator

from tidegate.errors import TidegateError
from tidegate.project.model import Project
from tidegate.project.sources import KafkaSource, RabbitMqSource, Source, placeholder_of
from tidegate_ops.deploy.template.grants import stream_of


def doubts(project: Project) -> Iterator[str]:
    """Warnings, since only the account can tell for certain."""
    for name, pipe in project.pipes.items():
        source = pipe.source
        if example := placeholder_of(source):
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


def refuse_stuck_mappings(deployed: Project, project: Project) -> None:
    for name in deployed.pipes.keys() & project.pipes.keys():
        if problem := _stuck(deployed.pipes[name].source, project.pipes[name].source):
            raise TidegateError(f"pipe {name}: {problem}")


def _stuck(old: Source, new: Source) -> str | None:
    if placeholder_of(old):
        return None
    if isinstance(old, KafkaSource) and isinstance(new, KafkaSource):
        if old.topic != new.topic and old.group == new.group:
            return "Lambda would go on reading the old topic; set another `group` with the new one"
    elif isinstance(old, RabbitMqSource) and isinstance(new, RabbitMqSource):
        if new.broker and old.broker == new.broker and old.queue != new.queue:
            return "Lambda may go on reading the old queue; give the pipe a new name"
    elif _stream(old) and _stream(old) == _stream(new) and _start(old) != _start(new):
        return "a mapping's `start` cannot change; put it back, or give the pipe a new name"
    return None


def _stream(source: Source) -> object:
    return stream_of(source) or (source.dynamodb if source.type == "cdc" else None)


def _start(source: Source) -> object:
    return getattr(source, "start", None)
