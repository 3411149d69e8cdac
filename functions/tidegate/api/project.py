"""The routes of the project as a whole, and the table of all routes."""

from typing import Any

from tidegate.api import backfills, pipes, runs, shapes, sinks, workflows
from tidegate.api.openapi import describe
from tidegate.api.pages import Paging, by_id, page_of
from tidegate.api.routes import Routes
from tidegate.operations import overview
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso

routes = Routes()


@routes.get("/api/openapi.json", dict)
def get_description(rt: Runtime) -> Any:
    """This description."""
    return describe(ALL_ROUTES)


@routes.get("/api/project", shapes.Project)
def get_project(rt: Runtime) -> Any:
    """The project's names, its zone, and the time on its clock."""
    project = rt.project
    return {
        "name": project.name,
        "stack": rt.stack,
        "timezone": str(project.zone()),
        "now": iso(rt.now_ms()),
        "pipes": list(project.pipes),
        "sinks": list(project.sinks),
        "workflows": list(project.workflows),
    }


@routes.get("/api/overview", shapes.Page[shapes.Part])
def list_parts(rt: Runtime, given: Paging) -> Any:
    """Each pipe, sink and workflow, with what feeds it and what needs attention."""
    return page_of(rt, by_id(overview.parts(rt, given.cursor)), given.limit)


ALL_ROUTES = (
    *routes,
    *pipes.routes,
    *sinks.routes,
    *workflows.routes,
    *runs.routes,
    *backfills.routes,
)
