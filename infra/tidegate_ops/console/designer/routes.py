"""The designer's routes. The page holds the draft, so the server keeps nothing between them."""

from dataclasses import replace
from typing import Any

from tidegate.api.routes import Given, Routes
from tidegate.api.workflows import Start, start_run
from tidegate.errors import UsageError
from tidegate.project.model import Project
from tidegate.runtime.invocation import Runtime
from tidegate_ops.console.designer.edits import Edit, apply_edit
from tidegate_ops.console.designer.files import as_saved, as_typed, open_file, save_file
from tidegate_ops.console.designer.view import view_of
from tidegate_ops.local.host import Host
from tidegate_ops.project_file import PROJECT_FILE, inspect_file, inspect_text, spell_finding

_routes = Routes()


class Draft(Given, frozen=True):
    text: str
    workflow: str
    edit: Edit | None = None


class DebugRun(Given, frozen=True):
    text: str
    workflow: str
    start: Start


class SaveProject(Given, frozen=True):
    text: str
    version: str


class OpenCode(Given, frozen=True):
    name: str


class SaveCode(Given, frozen=True):
    name: str
    text: str
    version: str


def designer_routes(host: Host) -> Routes:
    routes = Routes(_routes)

    @routes.post("/designer/save")
    def save(rt: Runtime, given: SaveProject) -> Any:
        project = _checked(rt, given.text, "saved")
        version = save_file(rt.root, PROJECT_FILE, given.text, given.version)
        # The watcher would see it a second later, when the page has already asked for it.
        host.base = replace(host.base, project=project)
        return {"version": version}

    @routes.post("/designer/save-code")
    def save_code(rt: Runtime, given: SaveCode) -> Any:
        text = as_saved(given.text, open_file(rt.root, given.name).text)
        version = save_file(rt.root, given.name, text, given.version)
        # A script's text is part of the loaded project.
        if project := inspect_file(rt.root).project:
            host.base = replace(host.base, project=project)
        return {"version": version}

    return routes


@_routes.post("/designer/open")
def open_project(rt: Runtime) -> Any:
    return open_file(rt.root, PROJECT_FILE)._asdict()


@_routes.post("/designer/view")
def view(rt: Runtime, given: Draft) -> Any:
    text = apply_edit(given.text, given.workflow, given.edit) if given.edit else given.text
    return view_of(rt.root, text, given.workflow)


@_routes.post("/designer/run")
def debug_run(rt: Runtime, given: DebugRun) -> Any:
    """A run keeps its own graph and inline code, so the draft need not be saved."""
    drafted = replace(rt, project=_checked(rt, given.text, "run"))
    return start_run(drafted, given.workflow, given.start, None)


@_routes.post("/designer/open-code")
def open_code(rt: Runtime, given: OpenCode) -> Any:
    opened = open_file(rt.root, given.name)
    return {"text": as_typed(opened.text), "version": opened.version}


def _checked(rt: Runtime, text: str, done: str) -> Project:
    inspection = inspect_text(rt.root, text)
    if inspection.project is None:
        first = next(found for found in inspection.findings if not found.warning)
        raise UsageError(f"a project with mistakes cannot be {done}: {spell_finding(first)}")
    return inspection.project
