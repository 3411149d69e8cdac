"""Reads `tidegate.yaml` from a folder."""

from contextlib import suppress
from pathlib import Path

from tidegate.errors import UsageError
from tidegate.loader.load import Inspection, inspect
from tidegate.loader.syntax import too_large
from tidegate.loader.tree import FILE_BYTES_MAX, Located, Location
from tidegate.loader.tree import PROJECT_FILE as PROJECT_FILE
from tidegate.project.model import Project
from tidegate_ops.project_folder import ProjectFolder


def load_project(root: Path, stack: str | None = None, *, check_code: bool = True) -> Project:
    """The checked project, with `stack`'s variables. Raises `UsageError` with every mistake.

    Operating commands go without `check_code`: a half-edited module must not lock them out.
    """
    inspection = inspect_file(root, stack, check_code=check_code)
    if inspection.project is None:
        mistakes = [found for found in inspection.findings if not found.warning]
        raise UsageError("\n".join(map(spell_finding, mistakes)))
    return inspection.project


def inspect_text(root: Path, text: str, stack: str | None = None) -> Inspection:
    """What `check` would say if `text` were the project file of the folder `root`."""
    return inspect(text, ProjectFolder(root), stack)


def inspect_file(root: Path, stack: str | None = None, *, check_code: bool = True) -> Inspection:
    return _inspect(root, ProjectFolder(root, check_code=check_code), stack)


def named_files(root: Path) -> set[Path]:
    """The scripts, tables and modules that the project file names, as far as it can be read."""
    folder = ProjectFolder(root)
    with suppress(UsageError):
        _inspect(root, folder, None)
    return folder.named


def _inspect(root: Path, folder: ProjectFolder, stack: str | None) -> Inspection:
    data = _read(root)
    if len(data) > FILE_BYTES_MAX:
        return Inspection(None, [too_large(PROJECT_FILE).finding])
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        at = Location(PROJECT_FILE, error.object.count(b"\n", 0, error.start) + 1)
        return Inspection(None, [Located(at, "the file is not UTF-8 text", "save it as UTF-8")])
    return inspect(text, folder, stack)


def spell_finding(found: Located) -> str:
    severity = "warning: " if found.warning else ""
    return f"{found.location.file}:{found.line}: {severity}{found.problem}; {found.fix}"


def _read(root: Path) -> bytes:
    path = root / PROJECT_FILE
    try:
        with path.open("rb") as file:
            return file.read(FILE_BYTES_MAX + 1)
    except (FileNotFoundError, NotADirectoryError):
        fix = (
            "go to the project's folder, name it with -C DIR, or make one with `tidegate init DIR`"
        )
        if path.with_suffix(".yml").exists():
            fix = f"rename tidegate.yml to {PROJECT_FILE}"
        raise UsageError(f"there is no {PROJECT_FILE} in {root}; {fix}") from None
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read ({error.strerror}); make it a file that you may read"
        ) from None
