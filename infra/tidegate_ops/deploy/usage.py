"""What a project uses, which decides both its template and its bundle."""

from tidegate.connectors.connector import connector_of
from tidegate.project.model import Project
from tidegate.project.pipes import Pipe
from tidegate.project.sources import Address, CdcSource
from tidegate.project.values import Secret, within
from tidegate.project.workflows import Node


def secret_names(*settings: object) -> list[str]:
    return sorted({found.secret for found in within(settings, Secret)})


def nodes_of(project: Project) -> list[Node]:
    return list(within(project.workflows, Node))


def destinations(project: Project) -> list[Address]:
    """Where events and dead letters are forwarded."""
    pipes = project.pipes.values()
    forwards = [target.forward for pipe in pipes for target in pipe.to if target.forward]
    letters = [pipe.dead_letter for pipe in pipes]
    return forwards + [each for each in letters if each is not None and each != "none"]


def polled_pipes(project: Project) -> dict[str, Pipe]:
    pipes = project.pipes.items()
    return {name: pipe for name, pipe in pipes if connector_of(pipe.source).needs_poller}


def probed_pipes(project: Project) -> dict[str, Pipe]:
    """Those whose source is asked for its ends before a sink seals by event time."""
    return {
        name: pipe
        for name, pipe in project.pipes.items()
        if _can_be_probed(pipe)
        and any(each.sink and project.sinks[each.sink].time != "processing" for each in pipe.to)
    }


def _can_be_probed(pipe: Pipe) -> bool:
    source = pipe.source
    if source.placeholder:
        return False
    is_dms = isinstance(source, CdcSource) and source.dms is not None
    return is_dms or source.type in ("kafka", "kinesis", "rabbitmq", "sqs")


def has_python_step(pipe: Pipe) -> bool:
    return any(step.python for step in pipe.transform)


def writes_parquet(project: Project) -> bool:
    return any(sink.format == "parquet" for sink in project.sinks.values())


def runs_sql(project: Project) -> bool:
    return any(node.sql for node in nodes_of(project))
