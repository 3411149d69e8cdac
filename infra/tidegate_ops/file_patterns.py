"""Finds the files that a pattern in `include` stands for.

`glob` would pass over a folder that it may not read, and the workflows in it would be missing.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from tidegate.loader.includes import Matches
from tidegate.loader.tree import PROJECT_FILE

# The second is what `synth` writes beside the first.
_NEVER_INCLUDED = (PROJECT_FILE, "template.yaml")
_SUFFIX = re.compile(r"\.ya?ml\Z", re.IGNORECASE)
_ANY_SUFFIX = ".[yY]*[lL]"
_WILDCARD = re.compile(r"[*?\[]")
_OUTSIDE = "outside the project's folder"


def match_files(root: Path, pattern: str) -> Matches:
    """A link gives its target's name. Raises `ValueError("what is wrong; how to fix it")`."""
    if is_outside(pattern):
        raise ValueError(f"{pattern} is {_OUTSIDE}; move it in, and give its path from there")
    *folders, last = parts = Path(os.path.normpath(pattern)).parts or (".",)
    if last == "**":
        folders, last = [*folders, last], "*"
    root = root.resolve()
    files, overlooked = {}, []
    try:
        for folder in _folders(root, folders):
            for path in filter(_is_yaml, _listed(folder)):
                if _fits(path.name, last):
                    name = _real_name(root, path)
                    if name not in _NEVER_INCLUDED:
                        files[name] = path.stat().st_size
                elif _WILDCARD.search(last) and _fits(path.name, _SUFFIX.sub(_ANY_SUFFIX, last)):
                    overlooked.append(path.relative_to(root).as_posix())
    except OSError as error:
        shown = os.path.relpath(error.filename, root)
        raise ValueError(
            f"{shown} cannot be read ({error.strerror}); check its permissions, or where it links"
        ) from None
    if not files:
        raise ValueError(_why_none(root, pattern, parts, overlooked))
    return Matches(files, overlooked)


def included_files(root: Path, patterns: Iterable[str]) -> set[str]:
    """Without those of a pattern that has a mistake."""
    names: set[str] = set()
    for pattern in patterns:
        with suppress(ValueError):
            names.update(match_files(root, pattern).files)
    return names


def is_outside(name: str) -> bool:
    """Whether a path that starts at the project's folder leaves it, links apart."""
    return Path(name).is_absolute() or Path(os.path.normpath(name)).parts[:1] == ("..",)


def _folders(root: Path, parts: Sequence[str]) -> list[Path]:
    found = [root]
    for part in parts:
        if part == "**":
            found = list(dict.fromkeys(each for folder in found for each in _tree(folder)))
        else:
            inside = (path for folder in found for path in _listed(folder))
            found = [path for path in inside if _fits(path.name, part) and path.is_dir()]
    return found


def _tree(folder: Path) -> Iterator[Path]:
    """As `**` in a shell, it follows no link."""
    yield folder
    for path in _listed(folder):
        if path.is_dir() and not path.is_symlink():
            yield from _tree(path)


def _listed(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]  # noqa: PTH208


def _fits(name: str, part: str) -> bool:
    return name == part or fnmatchcase(name, part)


def _is_yaml(path: Path) -> bool:
    """A link that leads nowhere counts, so that it is reported."""
    return bool(_SUFFIX.search(path.name)) and (path.is_file() or not path.exists())


def _real_name(root: Path, path: Path) -> str:
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(root):
        raise ValueError(f"{path.relative_to(root)} links to a file {_OUTSIDE}; copy it in")
    return target.relative_to(root).as_posix()


def _why_none(root: Path, pattern: str, parts: Sequence[str], overlooked: Sequence[str]) -> str:
    path = Path(*parts)
    if "\\" in pattern:
        return f"{pattern} matches no file; put / between folders"
    if os.path.isdir(root / path):  # noqa: PTH112 (it raises nothing for a name that is too long)
        return f"{pattern} is a folder; write {(path / '*.yaml').as_posix()}"
    if any(part.startswith(".") for part in parts):
        return f"{pattern} is hidden, and hidden files are never included; rename it"
    if str(path) in _NEVER_INCLUDED:
        return f"{pattern} cannot be included; remove it from include"
    if overlooked:
        suffix = Path(overlooked[0]).suffix
        return f"{pattern} matches no file; end it with {suffix}, as {overlooked[0]} does"
    if _WILDCARD.search(pattern):
        fix = "remove it, or write it from the project's folder with *, ?, [ ] or **"
        return f"{pattern} matches no .yaml or .yml file to include; {fix}"
    if not _SUFFIX.search(pattern):
        return f"{pattern} is not a YAML file; name one that ends in .yaml or .yml"
    fix = "create it, or give its path from the project's folder"
    return f"the file {pattern} does not exist; {fix}"
