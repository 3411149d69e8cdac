"""The object paths in `read`, `write` and `wait_for`. Nothing here does I/O."""

import re
from functools import cache
from typing import NamedTuple

from tidegate.lake.paths import RESERVED_PREFIXES, SEGMENT_MAX_BYTES
from tidegate.project.model import Project
from tidegate.workflows.definition.parameters import ExpressionError
from tidegate.workflows.definition.variables import VARIABLE, Scope, render_path
from tidegate.workflows.nodes.keys import PART_NAME

_IN_BUCKET = re.compile(r"s3://(?P<bucket>[^/]*)/?(?P<key>.*)", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_TIME_FIELDS = {"{yyyy}": "[0-9]{4}", "{MM}": "[0-9]{2}", "{dd}": "[0-9]{2}", "{HH}": "[0-9]{2}"}


class Location(NamedTuple):
    bucket: str | None  # None is the stack's own
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}" if self.bucket else self.key


class Selection(NamedTuple):
    """An object, a directory, or the objects under a prefix that match wildcards."""

    location: Location
    pattern: re.Pattern[str] | None = None
    # With wildcards: the literal start of each part, from the one with the first wildcard on.
    spelled: frozenset[str] = frozenset()


def split_bucket(path: str) -> Location:
    if found := _IN_BUCKET.fullmatch(path):
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,62}", found["bucket"]):
            raise ExpressionError(
                f"{found['bucket']!r} is not a bucket's name",
                "spell the name out, or take it from ${var.NAME}",
            )
        return Location(found["bucket"], found["key"])
    if re.match(r"\w+://", path):
        raise ExpressionError(
            f"{path} is not an object path", "write a key in the stack's bucket, or s3://bucket/key"
        )
    return Location(None, path.removeprefix("/"))


def locate(path: str, scope: Scope) -> Location:
    bucket, key = split_bucket(path)
    return Location(bucket, _checked(render_path(key, scope)))


def select(path: str, scope: Scope) -> Selection:
    """Only a `*` that the project file holds is a wildcard, never one in a value."""
    bucket, key = split_bucket(path)
    pieces, at = [], 0
    for found in re.finditer(rf"{VARIABLE.pattern}|(?P<wildcard>\*\*/|\*\*?)", key):
        if found["wildcard"]:
            pieces += [render_path(key[at : found.start()], scope), found[0]]
            at = found.end()
    if not pieces:
        return Selection(locate(path, scope))
    pieces.append(render_path(key[at:], scope))
    _checked("".join(pieces))
    pattern = "".join(_WILDCARDS[p] if n % 2 else re.escape(p) for n, p in enumerate(pieces))
    below = ".*" if key.endswith("/") else ""
    parts = "".join("\0" if n % 2 else p for n, p in enumerate(pieces)).split("/")
    spelled = frozenset(part.partition("\0")[0] for part in parts[pieces[0].count("/") :]) - {""}
    return Selection(Location(bucket, pieces[0]), re.compile(pattern + below, re.DOTALL), spelled)


def written_at(directory: str) -> Selection:
    """Selects what a `write` stored there, and nothing else that the directory holds."""
    location = split_bucket(directory)
    return Selection(location, re.compile(re.escape(location.key) + PART_NAME.pattern))


def write_directory(project: Project, path: str, scope: Scope) -> Location:
    """Refuses a sink's directory, whose readers would take the result for its records."""
    bucket, key = locate(path, scope)
    directory = Location(bucket, key.removesuffix("/") + "/")
    segments = directory.key.split("/")[:-1]
    if any(len(each.encode()) > SEGMENT_MAX_BYTES for each in segments):
        raise ExpressionError(
            f"a part of {directory.key[:100]}... is over {SEGMENT_MAX_BYTES} bytes", "shorten it"
        )
    if directory.key.startswith(RESERVED_PREFIXES):
        raise ExpressionError(f"{segments[0]}/ is Tidegate's own", "write to another directory")
    for name, sink in project.sinks.items():
        if sink.bucket == bucket and _holds(segments, sink.path):
            raise ExpressionError(
                f"{directory} is where sink {name} keeps its objects",
                "write to a directory of its own",
            )
    return directory


def can_write(path: str, directory: Location) -> bool:
    """Whether some values of its variables would make a `write` path that directory."""
    constants = VARIABLE.split(path.strip("/") + "/")
    return bool(re.fullmatch("[^/]+".join(map(re.escape, constants)), str(directory)))


def _checked(key: str) -> str:
    if not {"", ".", ".."}.isdisjoint(key.removesuffix("/").split("/")):
        raise ExpressionError(
            f"the path {key!r} is empty, or has an empty or dotted part",
            "name each directory, as in reports/daily/",
        )
    return key


def _holds(segments: list[str], sink_path: str) -> bool:
    """Whether the directory is one of the sink's, or above them."""
    parts = _parts_of(sink_path)
    return (
        bool(parts)
        and len(segments) <= len(parts)
        and all(map(re.Pattern.fullmatch, parts, segments))
    )


@cache
def _parts_of(sink_path: str) -> list[re.Pattern[str]]:
    """`check` holds each node's directory against each sink's."""
    parts = re.findall(r"(?:\{[^}]*\}|[^/])+", sink_path)
    # A sink that starts with a field could be anywhere: there, only its objects are looked for.
    return [] if parts and parts[0].startswith("{$") else [re.compile(_as_regex(p)) for p in parts]


def _as_regex(part: str) -> str:
    pieces = re.split(r"(\{[^}]*\})", part)
    return "".join(
        _TIME_FIELDS.get(p, ".+") if n % 2 else re.escape(p) for n, p in enumerate(pieces)
    )
