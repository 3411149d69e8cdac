"""The project as it is edited: the text of each changed file, over the files in the folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from tidegate.errors import UsageError
from tidegate.loader.load import Inspection, inspect, workflows_by_file
from tidegate.project.model import Project
from tidegate_ops.console.designer.edits import AddWorkflow, Edit, apply_edit
from tidegate_ops.console.designer.files import open_file
from tidegate_ops.project_file import PROJECT_FILE, spell_finding
from tidegate_ops.project_folder import ProjectFolder


class Edited(TypedDict):
    file: str
    text: str
    saved: str  # the file's text in the folder
    version: str  # of that


class Draft:
    def __init__(self, root: Path, texts: Mapping[str, str]) -> None:
        self.root, self.texts = root, dict(texts)
        self.workflows_by_file = workflows_by_file(ProjectFolder(root, texts))

    def file_of(self, workflow: str) -> str | None:
        files = (file for file, names in self.workflows_by_file.items() if workflow in names)
        return next(files, None)

    def text_of(self, file: str) -> str:
        return self.texts[file] if file in self.texts else open_file(self.root, file).text

    def edit(self, workflow: str, edit: Edit) -> Edited:
        """Makes it in the file that declares the workflow, or that a new one is to go in."""
        file = self.file_of(workflow)
        if isinstance(edit, AddWorkflow) and file:
            raise UsageError(f"{file} already has a workflow named {workflow}; choose another name")
        file = edit.file if isinstance(edit, AddWorkflow) else file or PROJECT_FILE
        self.require_own(file)
        saved = open_file(self.root, file)
        self.texts[file] = apply_edit(self.texts.get(file, saved.text), workflow, edit)
        if isinstance(edit, AddWorkflow):
            self.workflows_by_file[file].append(workflow)
        return Edited(file=file, text=self.texts[file], saved=saved.text, version=saved.version)

    def require_own(self, file: str) -> None:
        if file not in self.workflows_by_file:
            raise UsageError(
                f"{file} is not one of the project's files; include it, or discard this edit"
            )

    def inspect(self) -> Inspection:
        return inspect(ProjectFolder(self.root, self.texts), None)

    def checked(self, done: str) -> Project:
        inspection = self.inspect()
        if inspection.project is None:
            first = next(found for found in inspection.findings if not found.warning)
            raise UsageError(f"a project with mistakes cannot be {done}: {spell_finding(first)}")
        return inspection.project
