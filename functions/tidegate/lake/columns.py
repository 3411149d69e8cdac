"""A sink's `columns`: the SQL types that are offered, and which JSON values fit them.

One function both checks a value at intake and spells it for DuckDB later, so whatever passes
the check converts.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple
from uuid import UUID

from tidegate.events import exact_json
from tidegate.lake.formats import FORMATS
from tidegate.project.sinks import Sink

DECIMAL_MAX_DIGITS = 38

_TYPE_MAX_CHARS = 2000
_TYPE_MAX_DEPTH = 16
_DECIMAL_TYPE = r"(?:decimal|numeric) ?(?:\( ?([0-9]+) ?(?:, ?([0-9]+) ?)?\))?"
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_PLAIN_NUMBER = re.compile(r"-?([0-9]+)(?:\.([0-9]+))?")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class ColumnType(NamedTuple):
    sql: str  # as DuckDB spells it
    # Turns a value other than null into one that DuckDB reads exactly. Raises for a misfit.
    convert: Callable[[Any], Any]
    # What to read it as before casting, if not `sql`: DuckDB's reader rounds numbers in JSON.
    read_as: str = ""

    @property
    def staged(self) -> str:
        return self.read_as or self.sql


MISFIT = (ValueError, TypeError, ArithmeticError)


def compile_fit(sink: Sink) -> Callable[[Any], str | None] | None:
    """A function that says why a record's content misfits. None if anything fits."""
    if not sink.columns and not FORMATS[sink.format].has_columns:
        return None
    columns = [(name, text, column_type(text).convert) for name, text in sink.columns.items()]

    def why_misfit(content: Any) -> str | None:
        if not isinstance(content, dict):
            return "the content is not a JSON object, so it has no columns"
        for name, sql_type, convert in columns:
            if (value := content.get(name)) is not None:
                try:
                    convert(value)
                except MISFIT:
                    # The value may be personal, and the invalid record holds it anyway.
                    return f"the value of column {name} does not fit {sql_type}"
        return None

    return why_misfit


@lru_cache(maxsize=1024)
def column_type(sql_type: str) -> ColumnType:
    """Raises `ValueError`, with the fix, for a type that a column cannot have."""
    if len(sql_type) <= _TYPE_MAX_CHARS and (found := _parse(sql_type, _TYPE_MAX_DEPTH)):
        return found
    raise ValueError(
        f"{sql_type[:100]!r} is not a column type; use boolean, integer, bigint, double, "
        "decimal(18,2) (up to 38 digits), varchar, date, time, timestamp, timestamptz, uuid, json, "
        "a list such as varchar[], or struct(name type, ...)"
    )


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def list_of(element: ColumnType) -> ColumnType:
    def convert(value: Any) -> list[Any]:
        if not isinstance(value, list):
            raise TypeError
        return [None if each is None else element.convert(each) for each in value]

    return ColumnType(f"{element.sql}[]", convert, f"{element.staged}[]")


def struct_of(fields: dict[str, ColumnType]) -> ColumnType:
    def convert(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict) or not value.keys() <= fields.keys():
            raise TypeError
        return {key: fields[key].convert(each) for key, each in value.items() if each is not None}

    spelled = ", ".join(f"{quote_name(name)} {field.sql}" for name, field in fields.items())
    staged = ", ".join(f"{quote_name(name)} {field.staged}" for name, field in fields.items())
    return ColumnType(f"STRUCT({spelled})", convert, f"STRUCT({staged})")


def _parse(text: str, depth: int) -> ColumnType | None:
    text = " ".join(text.split())
    lower = text.lower()
    if depth == 0:
        return None
    if text.endswith("[]"):
        element = _parse(text[:-2], depth - 1)
        return list_of(element) if element else None
    if found := re.fullmatch(r"struct ?\((.+)\)", text, re.IGNORECASE):
        return _parse_struct(found[1], depth - 1)
    if found := re.fullmatch(_DECIMAL_TYPE, lower):
        digits, scale = (int(found[1]), int(found[2] or 0)) if found[1] else (18, 3)
        if not (1 <= digits <= DECIMAL_MAX_DIGITS and scale <= digits):
            return None
        return ColumnType(f"DECIMAL({digits},{scale})", partial(_decimal, digits - scale, scale))
    # As in DuckDB, a length is accepted and means nothing.
    return _SIMPLE.get(re.sub(r"^(varchar|char) ?\( ?[0-9]+ ?\)$", r"\1", lower))


def _parse_struct(text: str, depth: int) -> ColumnType | None:
    pieces, nesting = [""], 0
    for character in text:
        nesting += (character == "(") - (character == ")")
        if character == "," and nesting == 0:
            pieces.append("")
        else:
            pieces[-1] += character
    fields = {}
    for piece in pieces:
        found = re.fullmatch(r' ?(?:(\w+)|"([^"\x00]+)") (.+)', piece)
        if not found or not (field := _parse(found[3], depth)):
            return None
        fields[found[1] or found[2]] = field
    return struct_of(fields) if len({name.lower() for name in fields}) == len(pieces) else None


def _spelling(value: Any) -> str:
    """A number as it was written. Text that is a number counts: money often travels so."""
    if type(value) is exact_json.Number:
        return value.text
    if type(value) is not bool and isinstance(value, int | float | Decimal | str):
        text = str(value)
        if _NUMBER.fullmatch(text):
            return text
    raise ValueError


def _decimal(whole_digits: int, scale: int, value: Any) -> str:
    text = _spelling(value)
    plain = _PLAIN_NUMBER.fullmatch(text)
    if plain and len(plain[1]) <= whole_digits and len(plain[2] or "") <= scale:
        return text
    number = Decimal(text)
    if not number:
        return "0"
    if not -scale <= number.adjusted() < whole_digits:
        raise ValueError
    whole, _, fraction = f"{number:f}".partition(".")
    if fraction[scale:].strip("0"):
        raise ValueError
    return f"{whole}.{fraction[:scale]}".rstrip(".")


def _integer(lowest: int, highest: int, value: Any) -> int:
    number: int = value if type(value) is int else int(_decimal(20, 0, value).partition(".")[0])
    if not lowest <= number <= highest:
        raise ValueError
    return number


def _floating(highest: float, value: Any) -> float:
    number = float(_spelling(value))
    if not abs(number) <= highest:
        raise ValueError
    return number


def _boolean(value: Any) -> bool:
    # MySQL's booleans arrive as 0 and 1.
    if isinstance(value, int | str) and (text := str(value).lower()) in ("true", "false", "1", "0"):
        return text in ("true", "1")
    raise ValueError


def _json(value: Any) -> str:
    return exact_json.dumps(value).decode()


def _date(value: Any) -> str:
    if not _DAY.fullmatch(value):
        raise ValueError
    return date.fromisoformat(value).isoformat()


def _time(value: Any) -> str:
    moment = time.fromisoformat(value)
    if moment.tzinfo or ":" not in value:
        raise ValueError
    return moment.isoformat()


def _timestamp(suffix: str, value: Any) -> str:
    if not _DAY.match(value):
        raise ValueError
    moment = datetime.fromisoformat(value.upper())
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(" ") + suffix


def _uuid(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return str(UUID(value))


def _signed(bits: int) -> Callable[[Any], int]:
    return partial(_integer, -(1 << bits - 1), (1 << bits - 1) - 1)


# The first name of each is DuckDB's own.
_SIMPLE = {
    name: ColumnType(names.partition(",")[0].upper(), convert)
    for names, convert in (
        ("boolean,bool", _boolean),
        ("tinyint,int1", _signed(8)),
        ("smallint,int2,int16", _signed(16)),
        ("integer,int,int4,int32", _signed(32)),
        ("bigint,int8,int64,long", _signed(64)),
        ("utinyint", partial(_integer, 0, 2**8 - 1)),
        ("usmallint", partial(_integer, 0, 2**16 - 1)),
        ("uinteger", partial(_integer, 0, 2**32 - 1)),
        ("ubigint", partial(_integer, 0, 2**64 - 1)),
        ("float,real,float4", partial(_floating, 3.4028234e38)),
        ("double,double precision,float8", partial(_floating, 1.7976931348623157e308)),
        ("varchar,text,string,char", exact_json.as_text),
        ("date", _date),
        ("time", _time),
        ("timestamp,datetime,timestamp without time zone", partial(_timestamp, "")),
        ("timestamptz,timestamp with time zone", partial(_timestamp, "+00")),
        ("uuid", _uuid),
    )
    for name in names.split(",")
} | {"json": ColumnType("JSON", _json, "VARCHAR")}
