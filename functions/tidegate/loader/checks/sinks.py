"""Checks of sinks."""

import re

from tidegate.lake.columns import column_type
from tidegate.lake.formats import FORMATS, default_suffix
from tidegate.lake.paths import RESERVED_PREFIXES, parse_template
from tidegate.loader.checks.findings import Finding, Findings, from_error
from tidegate.project.model import Project
from tidegate.project.sinks import Sink
from tidegate.project.values import KeyPath

_BUCKET = re.compile(r"(?!.*\.\.)[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_SUFFIX = re.compile(r"[A-Za-z0-9._-]{0,32}")
# The endings by which Athena, Spark, DuckDB or `read` choose a codec, and then a format.
_CODECS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "snappy": "snappy"} | {
    ending: ending for ending in ("bz2", "lz4", "lzo", "xz", "deflate", "zip")
}
_FORMATS = {"json": "jsonl", "jsonl": "jsonl", "ndjson": "jsonl"} | {
    ending: ending for ending in ("parquet", "csv", "tsv", "orc", "avro")
}


def check_sinks(project: Project) -> Findings:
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
        if sink.assume_zone is not None and sink.time == "processing":
            problem = "assume_zone applies only to an event's own time"
            fix = (
                "set time to a path such as $.data.created_at, or use timezone for the path's zone"
            )
            yield Finding((*key_path, "assume_zone"), problem, fix)
    yield from _check_prefixes(project)


def _check_objects(sink: Sink, key_path: KeyPath) -> Findings:
    try:
        parse_template(sink.path)
    except ValueError as error:
        yield from_error((*key_path, "path"), error)
    else:
        for reserved in filter(_prefix(sink).startswith, RESERVED_PREFIXES):
            problem = f"the path is under {reserved}, where Tidegate keeps its own files"
            yield Finding((*key_path, "path"), problem, "start it with another directory")
    if sink.bucket is not None and not _BUCKET.fullmatch(sink.bucket):
        fix = "give only the name: 3 to 63 lower-case letters, digits, dots and dashes"
        yield Finding((*key_path, "bucket"), f"{sink.bucket!r} is not the name of a bucket", fix)
    if not sink.table and sink.suffix is not None and not _SUFFIX.fullmatch(sink.suffix):
        fix = "use at most 32 letters, digits, dots, _ and -, as in .jsonl.gz"
        yield Finding((*key_path, "suffix"), f"{sink.suffix!r} cannot be a suffix", fix)


def _check_columns(sink: Sink, key_path: KeyPath) -> Findings:
    seen: dict[str, str] = {}
    for column, sql_type in sink.columns.items():
        if not column:
            yield Finding((*key_path, column), "a column has no name", "name it, or remove it")
        elif (first := seen.setdefault(column.lower(), column)) != column:
            problem = f"the columns {first} and {column} differ only in letter case"
            fix = "keep one, since SQL takes them for the same"
            yield Finding((*key_path, column), problem, fix)
        try:
            column_type(sql_type)
        except ValueError as error:
            yield from_error((*key_path, column), error)


def _prefix(sink: Sink) -> str:
    """What the key of each of the sink's objects starts with."""
    constant, variable, _ = sink.path.lstrip("/").partition("{")
    return constant if variable or not constant else constant.rstrip("/") + "/"


def _check_prefixes(project: Project) -> Findings:
    # In this order, the sinks under a prefix come right after it.
    ordered = sorted(
        (s.bucket or "", _prefix(s), name) for name, s in project.sinks.items() if not s.table
    )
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


def check_suffixes(project: Project) -> Findings:
    """A sink's own `suffix` must tell readers the truth about its objects."""
    for name, sink in project.sinks.items():
        if not sink.table and sink.suffix is not None and (found := _misreading(sink, sink.suffix)):
            problem, is_warning = found
            usual = default_suffix(sink)
            fix = f"end it with {usual}, or remove it" if usual else "use .jsonl, or remove it"
            yield Finding(("sinks", name, "suffix"), problem, fix, warning=is_warning)


def _misreading(sink: Sink, suffix: str) -> tuple[str, bool] | None:
    """What readers would get wrong, and whether that may be meant, and so is only a warning."""
    endings = suffix.lower().split(".")[1:]
    codec = _CODECS[endings.pop()] if endings and endings[-1] in _CODECS else "none"
    named = _FORMATS.get(endings[-1]) if endings else None
    if named not in (None, sink.format):
        problem = f"{suffix} tells readers that the objects are {named}, but they are {sink.format}"
        return problem, False
    if (own := FORMATS[sink.format]).compresses_inside:
        if codec != "none":
            # Parquet's own readers ignore the name, so `.parquet.gz` is in use.
            return f"{suffix} tells some readers to decompress the whole {own.title} file", True
        unnamed = f"readers that go by name will not know these for {own.title}"
        return None if named else (unnamed, True)
    if codec == sink.compression:
        return None
    if codec == "none":
        return f"readers that go by name will take these {sink.compression} objects for text", True
    return f"{suffix} tells readers to expect {codec}, but compression is {sink.compression}", False
