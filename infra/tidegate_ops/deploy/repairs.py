"""What `deploy` and `destroy` need to know of replays, erasures and the archive."""

from tidegate.errors import TidegateError
from tidegate.journal.log import read_head
from tidegate.project.model import Project
from tidegate.repair import jobs
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.state import OBJECTS
from tidegate_ops.deploy.template.places import Place, Places, place_of

# What `destroy --discard` calls the one that is under way.
PART = "repair"

_ARCHIVE = "archive/"


def under_way(rt: Runtime) -> dict[str, str]:
    job = jobs.current(rt)
    return {PART: f"the unfinished {job.report.id}, of {job.report.target}"} if job else {}


def archive_of(rt: Runtime) -> str | None:
    """Where it lies, if the stack has one. A pipe's parts outlast the pipe and its `archive`."""
    state = rt.objects.state
    has_archived = any(read_head(rt, pipe).value.archived_seq for pipe in rt.project.pipes)
    return state.locate(_ARCHIVE) if has_archived or any(state.list(_ARCHIVE)) else None


def refuse_removal(rt: Runtime, project: Project) -> None:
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
