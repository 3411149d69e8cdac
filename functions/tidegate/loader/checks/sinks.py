"""Checks of sinks."""

import re
from collections.abc import Iterator

from tidegate.lake.columns import check_type
from tidegate.lake.paths import RESERVED_PREFIXES, parse_template
from tidegate.loader.checks.findings import Finding, from_error
from tidegate.project.model import Project
from tidegate.project.sinks import Sink
from tidegate.project.values import KeyPath

_BUCKET = re.compile(r"(?!.*\.\.)[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_SUFFIX = re.compile(r"[A-Za-z0-9._-]{0,32}")


def check_sinks(project: Project) -> Iterator[Finding]:
    seen: dict[str, str] = {}
    for name, sink in project.sinks.items():
        key_path = ("sinks", name)
        if (first := seen.setdefault(name.lower(), name)) != name:
            problem = f"the sinks {first} and {name} differ only in letter case, which SQL ignores"
            yield Finding(key_path, problem, "rename one")
        yield from _check_objects(sink, key_path)
        yield from _check_columns(sink, (*key_path, "columns"))
        for key in ("time_unit", "time_range"):
            if getattr(sink, key) is not None and sink.time == "processing":
                fix = "set time to a path such as $.data.created_at, or remove it"
                problem = f"{key} applies only to an event's own time"
                yield Finding((*key_path, key), problem, fix, warning=True)
    yield from _check_prefixes(project)


def _check_objects(sink: Sink, key_path: KeyPath) -> Iterator[Finding]:
    try:
        parse_template(sink.path)
    except ValueError as error:
        yield from_error((*key_path, "path"), error)
    else:
        for reserved in filter(_prefix(sink).startswith, RESERVED_PREFIXES):
            problem = f"the path is under {reserved}, where Tidegate keeps its own files"
            yield Finding((*key_path, "path"), problem, "start it with another directory")
    if sink.bucket is not None and not _BUCKET.fullmatch(sink.bucket):
        yield Finding(
            (*key_path, "bucket"),
            f"{sink.bucket!r} is not the name of a bucket",
            "give only the name: 3 to 63 lower-case letters, digits, dots and dashes",
        )
    if sink.suffix is not None and not _SUFFIX.fullmatch(sink.suffix):
        yield Finding(
            (*key_path, "suffix"),
            f"{sink.suffix!r} cannot be a suffix",
            "use at most 32 letters, digits, dots, _ and -, as in .jsonl.gz",
        )


def _check_columns(sink: Sink, key_path: KeyPath) -> Iterator[Finding]:
    seen: dict[str, str] = {}
    for column, sql_type in sink.columns.items():
        if not column:
            yield Finding((*key_path, column), "a column has no name", "name it, or remove it")
        elif (first := seen.setdefault(column.lower(), column)) != column:
            problem = f"the columns {first} and {column} differ only in letter case"
            fix = "keep one, since SQL takes them for the same"
            yield Finding((*key_path, column), problem, fix)
        try:
            check_type(sql_type)
        except ValueError as error:
            yield from_error((*key_path, column), error)


def _prefix(sink: Sink) -> str:
    """What the key of each of the sink's objects starts with."""
    constant, variable, _ = sink.path.lstrip("/").partition("{")
    return constant if variable or not constant else constant.rstrip("/") + "/"


def _check_prefixes(project: Project) -> Iterator[Finding]:
    # In this order, the sinks under a prefix come right after it.
    ordered = sorted((s.bucket or "", _prefix(s), name) for name, s in project.sinks.items())
    outer: tuple[str, str, str] | None = None
    for bucket, prefix, name in ordered:
        if outer and outer[0] == bucket and prefix.startswith(outer[1]):
            yield Finding(
                ("sinks", name, "path"),
                f"the sinks {outer[2]} and {name} share the prefix {outer[1] or '/'}, "
                "so whoever lists it gets the objects of both",
                "start each path with a directory of its own",
                warning=True,
            )
        else:
            outer = (bucket, prefix, name)
