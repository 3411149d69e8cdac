"""What a project uses, which decides both its template and its bundle."""

from collections.abc import Iterable, Sequence

from tidegate.connectors.connector import connector_of
from tidegate.lake.formats import Needs, needs_of
from tidegate.project.model import Project
from tidegate.project.node_kinds import KINDS
from tidegate.project.nodes import TableView
from tidegate.project.pipes import Pipe
from tidegate.project.sinks import Sink
from tidegate.project.source_types.common import Peer
from tidegate.project.source_types.payloads import Registry
from tidegate.project.sources import Address
from tidegate.project.values import Secret, within
from tidegate.project.workflows import Node, kind_of
from tidegate.workflows.definition.variables import references
from tidegate_ops.deploy.connectors import deployment_of


def secret_names(*settings: object) -> list[str]:
    return sorted({found.secret for found in within(settings, Secret)})


def registries(pipes: Iterable[Pipe]) -> list[Registry]:
    return [pipe.source.registry for pipe in pipes if pipe.source.registry]


def nodes_of(project: Project) -> list[Node]:
    return list(within(project.workflows, Node))


def destinations(project: Project) -> list[Address]:
    """Where events and dead letters are forwarded."""
    pipes = project.pipes.values()
    forwards = [target.forward for pipe in pipes for target in pipe.to if target.forward]
    return forwards + [pipe.dead_letter for pipe in pipes if isinstance(pipe.dead_letter, Peer)]


def polled_pipes(project: Project) -> dict[str, Pipe]:
    pipes = project.pipes.items()
    return {name: pipe for name, pipe in pipes if connector_of(pipe.source).needs_poller}


def probed_pipes(project: Project) -> dict[str, Pipe]:
    """Those whose source is asked for its end offsets before a sink seals by event time."""
    return {
        name: pipe
        for name, pipe in project.pipes.items()
        if deployment_of(pipe.source).probe_grants
        and not pipe.source.placeholder
        and any(each.sink and project.sinks[each.sink].time != "processing" for each in pipe.to)
    }


def has_python_step(pipe: Pipe) -> bool:
    return any(step.python for step in pipe.transform)


def sink_needs(projects: Sequence[Project]) -> Needs:
    """The sink function also compacts the tables that nodes write, as it would a sink's."""
    sinks = [sink for project in projects for sink in project.sinks.values()]
    tables = [Sink(table=name) for project in projects for name in project.tables]
    return needs_of(sinks + tables)


def can_repair(project: Project) -> bool:
    """Whether it has anything to replay or erase."""
    return bool(project.sinks or project.tables)


def tables_used(project: Project) -> list[str]:
    """Those that it writes, and those that it only reads."""
    read = (view.table for view in within(project.workflows, TableView))
    return sorted({*project.tables, *read})


def has_views(project: Project) -> bool:
    """Whether a node needs DuckDB: to run SQL, or to read a view."""
    return any(
        KINDS[kind_of(node)].language == "sql"
        or node.read
        or any(each.source == "read" for each in references(str(node.shell or "")))
        for node in nodes_of(project)
    )
