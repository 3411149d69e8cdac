"""A sink's `path`: constants, time variables and values from the event."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from urllib.parse import quote

from tidegate.events.paths import Path, compile_path

INVALID_PREFIX = "invalidRuleData/"
MANIFEST_PREFIX = "_manifests/"
TABLE_PREFIX = "_tables/"
RESERVED_PREFIXES = (".tmp/", MANIFEST_PREFIX, TABLE_PREFIX, INVALID_PREFIX)
# How every sink names its objects.
SINK_OBJECT = re.compile(r"(?:\A|/)[0-9]{13}_[A-Za-z0-9]{8}[^/]*\Z")
# The directory's value that stands for null in Hive, Spark and Athena.
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

# What a file system allows for one name, so that a lake can be copied to one.
SEGMENT_MAX_BYTES = 255
# S3's 1,024, less room for the object's own name.
DIRECTORY_MAX_BYTES = 960

_TIME_FIELDS = {"yyyy": "{0.year:04d}", "MM": "{0.month:02d}", "dd": "{0.day:02d}"}
_TIME_FIELDS["HH"] = "{0.hour:02d}"
_VARIABLE = re.compile(r"\{([^{}]*)\}")
_UNSAFE = re.compile(r"[/\\%=\s\x00-\x1f\x7f-\x9f]")


class UnusableError(ValueError):
    """The record gives this sink nothing that it can use. The text is the reason."""


@dataclass(frozen=True)
class Template:
    lookups: tuple[tuple[str, Path], ...]  # each JSONPath, as written and compiled
    layout: str  # for str.format: the time, then each lookup's value

    def directory(self, local_time: datetime, values: Sequence[str | int]) -> str:
        directory = self.layout.format(local_time, *map(encode_value, values))
        if directory.startswith(RESERVED_PREFIXES) and self.layout.partition("/")[0].count("{"):
            directory = f"%{ord(directory[0]):02X}{directory[1:]}"
        _check_length(directory)
        return directory

    @property
    def fixed_prefix(self) -> str:
        """All that comes before the first variable."""
        return self.layout.partition("{")[0]

    def can_give(self, directory: str) -> bool:
        return bool(self._directories.fullmatch(directory))

    @cached_property
    def _directories(self) -> re.Pattern[str]:
        pieces = _VARIABLE.split(self.layout)
        fields = ["[0-9]+" if field.startswith("0.") else "[^/]+" for field in pieces[1::2]]
        pairs = zip(pieces[::2], [*fields, ""], strict=True)
        return re.compile("".join(re.escape(constant) + field for constant, field in pairs))


def encode_value(value: str | int) -> str:
    text = str(value)
    if not text.strip("."):
        return "%2E" * len(text)
    if text == HIVE_NULL:
        return f"%5F{text[1:]}"
    return _UNSAFE.sub(lambda found: quote(found[0], safe=""), text)


@lru_cache(maxsize=256)
def parse_template(text: str) -> Template:
    """Raises `ValueError`. A missing `/` at the end is supplied: a path is a directory."""
    pieces = _VARIABLE.split(text.removeprefix("/"))
    lookups: list[tuple[str, Path]] = []
    layout = ""
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            layout += _constant(piece)
        elif piece in _TIME_FIELDS:
            layout += _TIME_FIELDS[piece]
        else:
            lookups.append((piece, _lookup(piece)))
            layout += f"{{{len(lookups)}}}"
    if layout and not layout.endswith("/"):
        layout += "/"
    if not {"", ".", ".."}.isdisjoint(layout.split("/")[:-1]):
        raise ValueError("the path has an empty or dotted part; remove the //, ./ or ../")
    template = Template(tuple(lookups), layout)
    template.directory(datetime.min, ["x"] * len(lookups))
    return template


def _constant(text: str) -> str:
    if re.search(r"[{}]", text):
        raise ValueError("the path has an unmatched brace; write {yyyy} or {$.data.field}")
    if re.search(r"[\\\x00-\x1f\x7f]", text):
        raise ValueError("the path has a backslash or a control character; separate with /")
    return text


def _lookup(text: str) -> Path:
    if not text.startswith("$"):
        raise ValueError(
            f"{{{text}}} is not a path variable; use {{yyyy}}, {{MM}}, {{dd}} or {{HH}}, "
            "in that letter case, or a JSONPath such as {$.data.region}"
        )
    path = compile_path(text)
    if not path.singular:
        raise ValueError(f"{text} can find several values; name one, with no * or ..")
    return path


def _check_length(directory: str) -> None:
    encoded = directory.encode()
    if len(encoded) > DIRECTORY_MAX_BYTES or max(map(len, encoded.split(b"/"))) > SEGMENT_MAX_BYTES:
        raise UnusableError(
            f"the directory is too long; keep it within {DIRECTORY_MAX_BYTES} bytes, "
            f"and each part within {SEGMENT_MAX_BYTES}"
        )
