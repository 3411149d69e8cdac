"""The routes of the project as a whole, and the table of all routes."""

from typing import Any

from tidegate.api import backfills, pipes, rewrites, run_repairs, workflows
from tidegate.api.openapi import describe
from tidegate.api.pages import Page, Paging, by_id, page_of
from tidegate.api.routes import Routes
from tidegate.operations import overview, tables
from tidegate.runtime.invocation import Runtime

routes = Routes()


@routes.get("/api/openapi.json")
def get_description(rt: Runtime) -> dict[str, Any]:
    """This description."""
    return describe(ALL_ROUTES)


routes.get("/api/project", name="get_project")(overview.project_summary)
routes.get("/api/tables", name="list_tables")(tables.summaries)


@routes.get("/api/overview")
def list_parts(rt: Runtime, given: Paging) -> Page[overview.Part]:
    """Each pipe, sink and workflow, with what feeds it and what needs attention."""
    return page_of(rt, by_id(overview.parts(rt, given.cursor)), given.limit)


ALL_ROUTES = (
    *routes,
    *pipes.routes,
    *rewrites.routes,
    *workflows.routes,
    *run_repairs.routes,
    *backfills.routes,
)
