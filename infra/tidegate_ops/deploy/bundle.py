"""The folder that every function runs: Tidegate, its libraries, the project and its code."""

import fcntl
import importlib.metadata
import importlib.util
import os
import re
import shutil
import stat
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tidegate.backends.embedded.folder import make_private
from tidegate.backends.ports import TooLargeError
from tidegate.errors import TidegateError, UsageError
from tidegate.events import exact_json
from tidegate.handlers.bootstrap import CODE_FOLDER, PROJECT_JSON
from tidegate.project.model import Project
from tidegate.project.values import MB, File, within
from tidegate.workflows.nodes.commands import COMMANDS_FOLDER
from tidegate_ops.deploy.bytecode import compile_folder, find_lambda_python
from tidegate_ops.deploy.libraries import REQUIREMENTS_FILE, install_libraries, own_requirements
from tidegate_ops.deploy.scaffold import is_deployment_file
from tidegate_ops.file_patterns import included_files
from tidegate_ops.local.host import STORE_FOLDER
from tidegate_ops.project_file import PROJECT_FILE

BUILD_FOLDER = Path(STORE_FOLDER, "build")
BUNDLE_MAX_BYTES = 250 * MB

_NOT_CODE = {PROJECT_FILE, REQUIREMENTS_FILE, "tests"}
_NEVER_COPIED = {"__pycache__", "node_modules"}
_LARGEST_SHOWN = 8


class Bundle(NamedTuple):
    path: Path
    size_bytes: int
    packages: dict[str, str]  # each library's version
    has_bytecode: bool
    lacks_commands: list[str]  # that libraries install, and that did not fit
    lacks_erase: bool = False  # DuckDB, which only `erase` would use, did not fit


def build_bundle(
    root: Path, project: Project, *, previous: Project | None = None, out: Path | None = None
) -> Bundle:
    """`previous` is a project whose work is still in flight, and still needs its libraries."""
    projects = [project, previous] if previous else [project]
    needs, least = (list(own_requirements(projects, for_erase=each)) for each in (True, False))
    try:
        return _build(root, project, needs, out)
    except TooLargeError:
        if needs == least:
            raise
    # A project must not lose its place in Lambda to a command that it may never run.
    return _build(root, project, least, out)._replace(lacks_erase=True)


def _build(root: Path, project: Project, needs: Sequence[str], out: Path | None) -> Bundle:
    work = root / BUILD_FOLDER
    out, own = out or work / "bundle", work / "own"
    python = find_lambda_python()
    make_private(root / STORE_FOLDER)
    with _building(work):
        _require_replaceable(out)
        libraries = install_libraries(root, needs, work, python)
        named = (Path(os.path.normpath(each.file)) for each in within(project.pipes, File))
        # Like the project file, these are in the bundle only as the checked project.
        included = set(map(Path, included_files(root, project.include)))
        code = sorted({*_user_files(root)} - included | {*named})
        sizes = _library_sizes(libraries) + _code_sizes(root, code)
        require_fit(sizes)
        _write_own(root, project, code, own, libraries)
        if python:
            compile_folder(python, own)
        sizes["tidegate"] = _bytes_in(own) - _code_sizes(root, code).total()
        require_fit(sizes)
        left_out = _fit_commands(libraries / COMMANDS_FOLDER, sizes)
        shutil.rmtree(out, ignore_errors=True)
        for folder in (libraries, own):
            shutil.copytree(folder, out, copy_function=_link_or_copy, dirs_exist_ok=True)
        for name in left_out:
            (out / COMMANDS_FOLDER / name).unlink()
    found = importlib.metadata.distributions(path=[str(out)])
    packages = dict(sorted((each.name, each.version) for each in found))
    return Bundle(out, sizes.total(), packages, python is not None, left_out)


def require_fit(sizes: Counter[str]) -> None:
    if sizes.total() > BUNDLE_MAX_BYTES:
        largest = (f"{name} {size / MB:.0f} MB" for name, size in sizes.most_common(_LARGEST_SHOWN))
        raise TooLargeError(
            f"the bundle comes to {sizes.total() / MB:.0f} MB, and Lambda allows "
            f"{BUNDLE_MAX_BYTES // MB} MB. The largest parts are {', '.join(largest)}; take some "
            f"out of {REQUIREMENTS_FILE} or the project's folder, or move that work to a `job` node"
        )


def _fit_commands(folder: Path, sizes: Counter[str]) -> list[str]:
    """Adds those that fit to `sizes`, and returns the rest.

    A library may bring a large program that nothing runs: dbt has one of 140 MB.
    """
    left_out = []
    for command in sorted(filter(Path.is_file, folder.glob("*")), key=_bytes_in):
        if sizes.total() + _bytes_in(command) > BUNDLE_MAX_BYTES:
            left_out.append(command.name)
        else:
            sizes[COMMANDS_FOLDER] += _bytes_in(command)
    return left_out


def write_zip(folder: Path, path: Path) -> None:
    """The same files always give the same bytes, so SAM uploads only a bundle that has changed."""
    with _building(path.parent), zipfile.ZipFile(path, "w") as archive:
        for file in sorted(each for each in folder.rglob("*") if each.is_file()):
            entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())
            # Lambda runs as another user, who must be able to read everything.
            mode = 0o755 if file.stat().st_mode & stat.S_IXUSR else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)


@contextmanager
def _building(work: Path) -> Iterator[None]:
    """One at a time, since `sam build --parallel` starts a build for each function."""
    try:
        work.mkdir(parents=True, exist_ok=True)
        with (work / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise TidegateError(f"the bundle cannot be written: {error}") from error


def _require_replaceable(out: Path) -> None:
    if out.exists() and not _is_bundle(out) and (out.is_file() or any(out.iterdir())):
        raise UsageError(f"{out} holds something other than a bundle; name a new or empty folder")


def _is_bundle(folder: Path) -> bool:
    return (folder / PROJECT_JSON).is_file() and (folder / "tidegate").is_dir()


def _write_own(root: Path, project: Project, code: list[Path], own: Path, libraries: Path) -> None:
    shutil.rmtree(own, ignore_errors=True)
    ignore = shutil.ignore_patterns(*_NEVER_COPIED)
    shutil.copytree(_package_folder("tidegate"), own / "tidegate", ignore=ignore)
    if not (libraries / "chalice").is_dir():
        # Its subpackages and data files are tooling, which no function imports.
        (own / "chalice").mkdir()
        for module in _package_folder("chalice").glob("*.py"):
            shutil.copy(module, own / "chalice")
    (own / PROJECT_JSON).write_bytes(exact_json.dumps(project.stored()))
    (own / CODE_FOLDER).mkdir()
    # Nodes run in this folder, and a zip would leave it out if it were empty.
    (own / CODE_FOLDER / ".keep").touch()
    for file in code:
        (own / CODE_FOLDER / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / file, own / CODE_FOLDER / file)


def _package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin
    return Path(spec.origin).parent


def _user_files(root: Path, below: Path = Path(), within: Sequence[Path] = ()) -> Iterator[Path]:
    """Relative paths. Hidden files stay behind, since that is where secrets and state are kept."""
    folder = root / below
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    if folder.resolve() in within or (within and (is_environment or _is_bundle(folder))):
        return
    for entry in folder.iterdir():
        path = below / entry.name
        if entry.name.startswith(".") or entry.name in _NEVER_COPIED or str(path) in _NOT_CODE:
            continue
        if entry.is_dir():
            yield from _user_files(root, path, [*within, folder.resolve()])
        elif entry.is_file() and not is_deployment_file(path):
            yield path


def _code_sizes(root: Path, code: Sequence[Path]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for file in code:
        sizes[f"./{file.parts[0]}"] += (root / file).stat().st_size
    return sizes


def _library_sizes(libraries: Path) -> Counter[str]:
    """By the name that pip knows each by, which is not always its folder's. Without commands."""
    owners: dict[str, str] = {}
    for each in importlib.metadata.distributions(path=[str(libraries)]):
        lines = (each.read_text("RECORD") or "").splitlines()
        owners |= dict.fromkeys((re.split("[/,]", line)[0] for line in lines), each.name)
    sizes: Counter[str] = Counter()
    for entry in libraries.iterdir():
        counted = entry.glob("*/") if entry.name == COMMANDS_FOLDER else [entry]
        sizes[owners.get(entry.name, entry.name)] += sum(map(_bytes_in, counted))
    return sizes


def _bytes_in(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def _link_or_copy(source: str, destination: str) -> None:
    """`sam build` wants a copy for each function, and links cost no time and no space."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)
