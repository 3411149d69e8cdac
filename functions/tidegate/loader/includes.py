"""Reads the project file and the files that it includes, and joins them into one tree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from tidegate.loader.checks.findings import did_you_mean, from_error
from tidegate.loader.forms import keys_of
from tidegate.loader.syntax import parse
from tidegate.loader.tree import (
    INCLUDED_BYTES_MAX,
    INCLUDED_FILES_MAX,
    PROJECT_FILE,
    Budget,
    Located,
    OverBudget,
    StopReading,
    Value,
)
from tidegate.loader.variables import Variables
from tidegate.project.model import Project

SECTIONS = ("pipes", "sinks", "workflows")

# Each file's last text, tree and findings. Parsing takes most of a check's time, and `dev` and
# the designer check again after each edit of one file.
_parsed: dict[str, tuple[str, Value, list[Located]]] = {}


class Matches(NamedTuple):
    """Each file is named by its path from the project's folder."""

    files: dict[str, int]  # with their sizes in bytes
    overlooked: list[str]  # those that would match, but for `.yml` or the case of their suffix


class Includable(Protocol):
    def match(self, pattern: str) -> Matches:
        """Raises `ValueError("what is wrong; how to fix it")`, also if no file matches."""

    def read_yaml(self, name: str) -> str:
        """Raises `StopReading`."""


class ProjectFiles:
    """`trees` has the project file first, and an empty tree for a file that cannot be read."""

    def __init__(self, folder: Includable, budget: Budget, findings: list[Located]) -> None:
        self._folder, self._budget, self._findings = folder, budget, findings
        self.trees: dict[str, Value] = {}
        # Once some names are lost, each use of them would be reported as well.
        self._is_whole = True

    def read(self, stack: str | None) -> Variables:
        """Raises `StopReading` for the project file itself, and at a limit of the project."""
        root = self.trees[PROJECT_FILE] = self._parse(PROJECT_FILE)
        if not root.is_mapping:
            problem = "the file is empty" if root.is_blank else "the file is not a mapping of keys"
            raise StopReading(root.location, problem, "start it with a line such as `name: shop`")
        variables = Variables(root, stack, self._budget, self._findings)
        variables.apply_everywhere()
        include = root.child("include")
        for name in self._names(include) if include and not include.is_blank else ():
            try:
                self.trees[name] = self._parse(name)
            except OverBudget:
                raise
            except StopReading as stop:
                self.trees[name] = Value(stop.finding.location, None)
                self._lose(stop.finding)
            self._check_keys(self.trees[name])
            variables.apply_to_file(self.trees[name])
        return variables

    def joined(self) -> Value | None:
        """None if a part of the project could not be read."""
        root, *included = self.trees.values()
        for key in SECTIONS if included else ():
            if sections := [tree.entries[key] for tree in (root, *included) if key in tree.entries]:
                root.data[key] = self._join(key, sections)
        return root if self._is_whole else None

    def _parse(self, file: str) -> Value:
        text = self._folder.read_yaml(file)
        if (parsed := _parsed.get(file)) is None or parsed[0] != text:
            findings: list[Located] = []
            parsed = _parsed[file] = (text, parse(text, findings, file), findings)
        _, tree, findings = parsed
        self._findings += findings
        return self._budget.copy(tree, tree.location, 0)

    def _names(self, include: Value) -> list[str]:
        found = list(self._matches(include.children if include.is_list else [include]))
        sizes = {name: size for _, each in found for name, size in each.files.items()}
        if len(sizes) > INCLUDED_FILES_MAX or sum(sizes.values()) > INCLUDED_BYTES_MAX:
            limit = f"{INCLUDED_FILES_MAX:,} files or {INCLUDED_BYTES_MAX >> 20}MB"
            problem = f"the included files are over the limit of {limit}"
            raise StopReading(include.location, problem, "match fewer, or split the project")
        for pattern, each in found:
            for name in (name for name in each.overlooked if name not in sizes):
                problem = f"{name} is not included, since its suffix is not that of {pattern.text}"
                fix = "rename it, or add it to include"
                self._findings.append(Located(pattern.location, problem, fix, warning=True))
        return sorted(sizes)

    def _matches(self, patterns: Sequence[Value]) -> Iterator[tuple[Value, Matches]]:
        for pattern in patterns:
            if pattern.unreadable:
                self._is_whole = False
            elif not pattern.is_scalar or pattern.data is None or not pattern.text:
                problem, fix = "include takes paths and patterns", "write include: [teams/*.yaml]"
                self._lose(Located(pattern.location, problem, fix))
            else:
                try:
                    yield pattern, self._folder.match(pattern.text)
                except ValueError as error:
                    found = from_error((), error)
                    self._lose(Located(pattern.location, found.problem, found.fix))

    def _check_keys(self, tree: Value) -> None:
        if not (tree.is_mapping or tree.is_blank):
            fix = "start it with pipes:, sinks: or workflows:"
            self._lose(Located(tree.location, "the file is not a mapping of keys", fix))
        for key in [key for key in tree.entries if key not in SECTIONS]:
            location = tree.data.pop(key).location
            if key == "include":
                problem = "an included file cannot include others"
                self._lose(Located(location, problem, f"add them to include in {PROJECT_FILE}"))
            elif key in keys_of(Project):
                problem = f"{key} is for the whole project, so an included file cannot have it"
                own = ", or give it to each sink and workflow here" if key == "timezone" else ""
                self._findings.append(Located(location, problem, f"set it in {PROJECT_FILE}{own}"))
            else:
                problem = f"unknown key {key.partition(':')[0][:60]!r} in an included file"
                fix = did_you_mean(key, SECTIONS) or "put it under pipes, sinks or workflows"
                self._lose(Located(location, problem, fix))

    def _join(self, key: str, sections: Sequence[Value]) -> Value:
        """In the order of the names, so that it makes no difference which file declares each."""
        joined: dict[str, Value] = {}
        for section in sections:
            if section.unreadable:
                self._is_whole = False
            elif not (section.is_mapping or section.is_blank):
                fix = "write each name as a key, with its settings under it"
                self._lose(Located(section.location, f"{key} is not a mapping of names", fix))
            for name, value in section.entries.items():
                if (first := joined.setdefault(name, value)) is not value:
                    places = f"here and at {first.location.file}:{first.location.line}"
                    problem = f"{key.removesuffix('s')} {name} is declared twice, {places}"
                    fix = "keep one, or rename one"
                    self._findings.append(Located(value.location, problem, fix, False, (key, name)))
        return Value(sections[0].location, dict(sorted(joined.items())))

    def _lose(self, finding: Located) -> None:
        self._findings.append(finding)
        self._is_whole = False
