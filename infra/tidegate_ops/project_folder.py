"""The files beside `tidegate.yaml`. Checking them never runs the user's code."""

import ast
import importlib.util
import os
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from tidegate.connectors.access import BrokerError, read_authority
from tidegate.intake.lookups import load_file
from tidegate.intake.registries.extras import advice_for_extra, missing_module
from tidegate.loader.checks.findings import Finding, Findings, did_you_mean, from_error
from tidegate.loader.includes import Matches
from tidegate.loader.syntax import too_large
from tidegate.loader.tree import FILE_BYTES_MAX, PROJECT_FILE, Location, StopReading, Value
from tidegate.project.model import Project
from tidegate.project.transforms import Enrich
from tidegate.project.values import File, KeyPath, within
from tidegate.project.workflows import each_node
from tidegate_ops.conditions import check_conditions
from tidegate_ops.file_patterns import is_outside, match_files

_FROM_THE_TOP = "paths start at the project's folder, in an included file too"


class ProjectFolder:
    """`drafts` are read in place of the YAML files of those names."""

    def __init__(
        self, root: Path, drafts: Mapping[str, str] | None = None, *, check_code: bool = True
    ) -> None:
        self._root = root
        self._drafts = drafts or {}
        self._check_code = check_code
        self._top_level_names = cache(_top_level_names)
        self.named: set[Path] = set()  # the files that were looked for, found or not
        self.patterns: set[str] = set()

    def match(self, pattern: str) -> Matches:
        self.patterns.add(pattern)
        return match_files(self._root, pattern)

    def read_yaml(self, name: str) -> str:
        if name in self._drafts:
            return self._drafts[name]
        try:
            with (self._root / name).open("rb") as file:
                data = file.read(FILE_BYTES_MAX + 1)
            if len(data) > FILE_BYTES_MAX:
                raise too_large(name)
            return data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            at = Location(name, error.object.count(b"\n", 0, error.start) + 1)
            raise StopReading(at, "the file is not UTF-8 text", "save it as UTF-8") from None
        except OSError as error:
            problem = f"the file cannot be read ({error.strerror})"
            raise StopReading(
                Location(name, 1), problem, "make it a file that you may read"
            ) from None

    def read_script(self, name: str, named_in: str) -> str:
        path = self._file(name, named_in)
        try:
            if path.stat().st_size > FILE_BYTES_MAX:
                raise ValueError(f"{name} is over the limit of {FILE_BYTES_MAX >> 20}MB; split it")
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{name} is not UTF-8 text; save it as UTF-8") from None
        except OSError as error:
            raise ValueError(_unreadable(name, error)) from None

    def check_namesake(self, key_path: KeyPath, name: str, named_in: str) -> Findings:
        if other := self._beside(name, named_in):
            problem = f"{name} here is not {other}, since {_FROM_THE_TOP}"
            fix = f"write {other} if you mean that one, or else rename one of them"
            yield Finding(key_path, problem, fix, warning=True)

    def check_references(self, project: Project, tree: Value) -> Findings:
        yield from _check_extras(project)
        yield from check_conditions(project)
        for key_path, reference in (*_authorities(project), *_references(project)):
            *_, value = tree.along(key_path)
            named_in = value.location.file
            try:
                match reference:
                    case File(file=name):
                        self._file(name, named_in)
                        yield from self.check_namesake(key_path, name, named_in)
                        read_authority(self._root, reference)
                    case Enrich(table=File(file=name)):
                        self._file(name, named_in)
                        yield from self.check_namesake(key_path, name, named_in)
                        load_file(self._root, reference)
                    case str() if self._check_code:
                        yield from self._check_function(key_path, reference, named_in)
            except (ValueError, BrokerError) as error:
                yield from_error(key_path, error)

    def _file(self, name: str, named_in: str) -> Path:
        if is_outside(name):
            problem = f"{name} is outside the project's folder"
            fix = "move it in, and give its path from there"
        else:
            self.named.add(path := self._root / name)
            if _is_file(path):
                return path
            problem = f"the file {name} does not exist"
            fix = "create it, or give its path from the project's folder"
        if other := self._beside(name, named_in):
            fix = f"write {other}, since {_FROM_THE_TOP}"
        raise ValueError(f"{problem}; {fix}")

    def _beside(self, name: str, named_in: str) -> str | None:
        """The other file that `name` would be, if paths started at the file that names it."""
        other = os.path.normpath(Path(named_in).parent / name)
        is_other = other != os.path.normpath(name) and not is_outside(other)
        return other if is_other and _is_file(self._root / other) else None

    def _check_function(self, key_path: KeyPath, reference: str, named_in: str) -> Findings:
        module, _, function = reference.partition(":")
        stem = module.replace(".", "/")
        candidates = [f"{stem}/__init__.py", f"{stem}.py"]
        self.named.update(self._root / each for each in candidates)
        file = next((each for each in candidates if _is_file(self._root / each)), None)
        other = next(filter(None, (self._beside(each, named_in) for each in candidates)), None)
        meant = other and ".".join((*Path(named_in).parent.parts, reference))
        hint = meant and f"write {meant} for {other}, since {_FROM_THE_TOP}"
        if file is None:
            yield from self._check_outside_module(key_path, module, hint)
        elif not self._defines(file, function):
            names = sorted(self._top_level_names(self._root / file, file) or ())
            fix = hint or did_you_mean(function, names) or f"add `def {function}` at its top level"
            yield Finding(key_path, f"{file} has no function named {function}", fix)
        elif other and hint and self._defines(other, function):
            problem = f"{reference} is the function in {file}"
            yield Finding(key_path, problem, f"{hint}, or else rename one of them", warning=True)

    def _defines(self, file: str, function: str) -> bool:
        names = self._top_level_names(self._root / file, file)
        return names is None or function in names

    def _check_outside_module(self, key_path: KeyPath, module: str, hint: str | None) -> Findings:
        top = module.partition(".")[0]
        is_local = top != module and any(self._root.glob(f"{top}/*.py"))
        if not is_local and self._is_installed(top):
            return
        file = module.replace(".", "/") + ".py"
        if not is_local and not hint and self._has_requirements():
            problem = f"the module {module} is neither in the project's folder nor installed here"
            fix = f"install requirements.txt to run it locally, or create {file}"
            yield Finding(key_path, problem, fix, warning=True)
            return
        near = did_you_mean(module, sorted(path.stem for path in self._root.glob("*.py")))
        fix = f"create {file} beside tidegate.yaml, or name its package in requirements.txt"
        yield Finding(key_path, f"there is no module {module}", hint or near or fix)

    def _is_installed(self, top: str) -> bool:
        # For a name with no dot, nothing is imported.
        try:
            return importlib.util.find_spec(top) is not None
        except (ImportError, ValueError):
            return False

    def _has_requirements(self) -> bool:
        try:
            lines = self.read_script("requirements.txt", PROJECT_FILE).splitlines()
        except ValueError:
            return False
        return any(line.partition("#")[0].strip() for line in lines)


def _check_extras(project: Project) -> Findings:
    """Only a warning: a deployment bundles the libraries whether or not they are here."""
    for name, pipe in project.pipes.items():
        if (registry := pipe.source.registry) and (module := missing_module(registry)):
            problem = f"to read its registry on this machine, pipe {name} needs {module}"
            key_path = ("pipes", name, *(() if pipe.decode else ("source",)), "decode")
            yield Finding(key_path, problem, advice_for_extra(registry), warning=True)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _unreadable(name: str, error: OSError) -> str:
    return f"{name} cannot be read ({error.strerror}); check its permissions"


def _authorities(project: Project) -> Iterator[tuple[KeyPath, File]]:
    """An address names no file but its `ca`."""
    for name, pipe in project.pipes.items():
        addresses: dict[KeyPath, object] = {
            ("source",): pipe.source.without_registry(),
            ("decode",) if pipe.decode else ("source", "decode"): pipe.source.registry,
            ("dead_letter",): pipe.dead_letter,
            **{("to", index, "forward"): each.forward for index, each in enumerate(pipe.to)},
        }
        for key_path, address in addresses.items():
            for ca in within(address, File):
                yield ("pipes", name, *key_path, "ca"), ca


def _references(project: Project) -> Iterator[tuple[KeyPath, str | Enrich]]:
    """Each `module:function` and each lookup, with its key path."""
    for name, pipe in project.pipes.items():
        for index, step in enumerate(pipe.transform):
            key_path = ("pipes", name, "transform", index)
            if step.python:
                yield (*key_path, "python"), step.python
            if step.enrich:
                yield (*key_path, "enrich", "from"), step.enrich
        for index, target in enumerate(pipe.to):
            if target.function and not target.function.startswith("arn:"):
                yield ("pipes", name, "to", index, "function"), target.function
    for name, workflow in project.workflows.items():
        for node_path, node in each_node(workflow.nodes, ("workflows", name)):
            if node.python:
                yield (*node_path, "python"), node.python


def _top_level_names(path: Path, shown: str) -> set[str] | None:
    """What a module defines, or None when only running it would tell."""
    try:
        pending: list[ast.AST] = [ast.parse(path.read_bytes())]
    except SyntaxError as error:
        where = f"{shown}, line {error.lineno or 1},"
        raise ValueError(f"{where} is not valid Python ({error.msg}); mend it") from None
    except (ValueError, RecursionError, MemoryError):
        raise ValueError(f"{shown} is not valid Python; save it as UTF-8 text") from None
    except OSError as error:
        raise ValueError(_unreadable(shown, error)) from None
    names = set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store) or node.id == "globals":
                names.add(node.id)
        else:
            pending.extend(ast.iter_child_nodes(node))
    return None if names & {"*", "__getattr__", "globals"} else names
