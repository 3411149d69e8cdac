"""What an object's key says: whether it is data, its format, and its partition values."""

import re
from urllib.parse import unquote

from tidegate.lake.columns import column_names
from tidegate.lake.formats import FORMATS
from tidegate.lake.paths import HIVE_NULL, RESERVED_PREFIXES, SINK_OBJECT, parse_template
from tidegate.project.model import Project

# A `write` stores this one object. The first release cut a large result into further parts.
RESULT_NAME = "part-0.parquet"
PART_NAME = re.compile(r"part-(?:0|[1-9][0-9]*)\.parquet")

# The formats that a sink writes, and those that are only read.
_BY_SUFFIX = {each.suffix: name for name, each in FORMATS.items() if each.suffix}
_BY_SUFFIX |= {".json": "json", ".csv": "csv", ".tsv": "tsv"}
_COMPRESSED = re.compile(r"\.(?:gz|gzip|zst|zstd|snappy)\Z")
# Where Hadoop, Spark, Hive, Trino, table formats and desktops keep what is not finished data.
_WORK_FOLDER = re.compile(
    r"""[_.](?:temporary|temp|tmp|staging|checkpoints?)(?:[-_.].*)?
    | \.(?:hive|spark|trino|presto|emrfs)[-_]staging.* | _impala_insert_staging | __magic.*
    | _spark_metadata | _delta_log | _change_data | _symlink_format_manifest | \.hoodie
    | _manifests | _metadata | _logs | \.git | \.ipynb_checkpoints | \.Trash.* | __MACOSX""",
    re.VERBOSE,
)


def is_sink_object(project: Project, bucket: str | None, key: str) -> bool:
    """Whether it is named as a sink's objects are, in a directory that a sink's path can give."""
    if not SINK_OBJECT.search(key):
        return False
    directory = key[: key.rfind("/") + 1]
    return any(
        sink.bucket == bucket and parse_template(sink.path).can_give(directory)
        for sink in project.sinks.values()
        if not sink.table
    )


def is_reserved(key: str, asked: str) -> bool:
    """Whether it is in one of Tidegate's own folders, which the prefix `asked` does not name."""
    return key.startswith(RESERVED_PREFIXES) and not asked.startswith(RESERVED_PREFIXES)


def is_work_file(relative_key: str, spelled: frozenset[str] = frozenset()) -> bool:
    """Whether it is a marker such as `_SUCCESS`, or is in a folder such as `_temporary/`.

    `spelled` holds the parts of the path that was asked for. What those name is wanted.
    """
    *folders, name = relative_key.split("/")
    asked_for = any(part[0] in "_." and name.startswith(part) for part in spelled)
    if not name or (name[0] in "_." and not asked_for):
        return True
    return any(_WORK_FOLDER.fullmatch(each) and each not in spelled for each in folders)


def format_of(key: str, *, of_sink: bool = False) -> str:
    """A sink may have any suffix, so its objects count as lines unless their bytes say not."""
    name = "" if of_sink else _COMPRESSED.sub("", key.lower())
    return next((each for suffix, each in _BY_SUFFIX.items() if name.endswith(suffix)), "jsonl")


def partitions_of(relative_key: str) -> dict[str, str | None]:
    """The value of each `name=value` directory."""
    pairs = [part.split("=", 1) for part in relative_key.split("/")[:-1] if "=" in part[1:]]
    names = column_names(_decoded(name) for name, _ in pairs)
    values = (None if value == HIVE_NULL else _decoded(value) for _, value in pairs)
    return dict(zip(names, values, strict=True))


def _decoded(text: str) -> str:
    return unquote(text, errors="backslashreplace")
