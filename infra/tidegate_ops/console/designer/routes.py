"""The designer's routes. The page holds the draft, so the server keeps nothing between them."""

from dataclasses import replace
from typing import Any

from tidegate.api.routes import Given, Routes
from tidegate.api.workflows import Start, start_run
from tidegate.runtime.invocation import Runtime
from tidegate_ops.console.designer.drafts import Draft
from tidegate_ops.console.designer.edits import Edit
from tidegate_ops.console.designer.files import (
    as_saved,
    as_typed,
    open_file,
    save_files,
    version_of,
)
from tidegate_ops.console.designer.view import view_of
from tidegate_ops.local.host import Host
from tidegate_ops.project_file import inspect_file

_routes = Routes()


class View(Given, frozen=True):
    texts: dict[str, str]  # of the files that the draft changes
    workflow: str
    edit: Edit | None = None


class DebugRun(Given, frozen=True):
    texts: dict[str, str]
    workflow: str
    start: Start


class SaveProject(Given, frozen=True):
    texts: dict[str, str]
    versions: dict[str, str]  # of those files as they were opened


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
        draft = Draft(rt.root, given.texts)
        project = draft.checked("saved")
        for file in given.texts:
            draft.require_own(file)
        versions = save_files(rt.root, given.texts, given.versions)
        # The watcher would see it a second later, when the page has already asked for it.
        host.base = replace(host.base, project=project)
        return {"versions": versions}

    @routes.post("/designer/save-code")
    def save_code(rt: Runtime, given: SaveCode) -> Any:
        text = as_saved(given.text, open_file(rt.root, given.name).text)
        versions = save_files(rt.root, {given.name: text}, {given.name: given.version})
        # A script's text is part of the loaded project.
        if project := inspect_file(rt.root).project:
            host.base = replace(host.base, project=project)
        return {"version": versions[given.name]}

    return routes


@_routes.post("/designer/open")
def open_project(rt: Runtime) -> Any:
    files = Draft(rt.root, {}).workflows_by_file
    return {"versions": {file: version_of(rt.root, file) for file in files}}


@_routes.post("/designer/view")
def view(rt: Runtime, given: View) -> Any:
    draft = Draft(rt.root, given.texts)
    edited = draft.edit(given.workflow, given.edit) if given.edit else None
    return {"edited": edited, **view_of(draft, given.workflow)}


@_routes.post("/designer/run")
def debug_run(rt: Runtime, given: DebugRun) -> Any:
    """A run keeps its own graph and inline code, so the draft need not be saved."""
    drafted = replace(rt, project=Draft(rt.root, given.texts).checked("run"))
    return start_run(drafted, given.workflow, given.start, None)


@_routes.post("/designer/open-code")
def open_code(rt: Runtime, given: OpenCode) -> Any:
    opened = open_file(rt.root, given.name)
    return {"text": as_typed(opened.text), "version": opened.version}
