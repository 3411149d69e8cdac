"""Checks that a sink's own `suffix` tells readers the truth about its objects."""

from collections.abc import Iterator

from tidegate.lake.formats import FORMATS, default_suffix
from tidegate.loader.checks.findings import Finding
from tidegate.project.model import Project
from tidegate.project.sinks import Sink

# The endings by which Athena, Spark, DuckDB or `read` choose a codec, and then a format.
_CODECS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd", "snappy": "snappy"} | {
    ending: ending for ending in ("bz2", "lz4", "lzo", "xz", "deflate", "zip")
}
_FORMATS = {"json": "jsonl", "jsonl": "jsonl", "ndjson": "jsonl"} | {
    ending: ending for ending in ("parquet", "csv", "tsv", "orc", "avro")
}


def check_suffixes(project: Project) -> Iterator[Finding]:
    for name, sink in project.sinks.items():
        if sink.suffix is not None and (found := _misreading(sink, sink.suffix)):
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
