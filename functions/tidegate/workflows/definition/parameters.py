"""Time expressions in parameter values, such as `${yyyy-mm-dd}` and `$[hh24-1/24]`."""

import calendar
import re
from datetime import datetime, timedelta, tzinfo
from math import prod

from tidegate.errors import UsageError
from tidegate.times import HOUR_MS, MINUTE_MS, to_datetime, to_ms
from tidegate.workflows.definition.time_formats import corrected

_NAMED = {"$bizdate": "${yyyymmdd}", "$cyctime": "$[yyyymmddhh24miss]", "$gmtdate": "$[yyyymmdd]"}
_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "mm": "%m",
    "dd": "%d",
    "hh24": "%H",
    "hh": "%I",
    "mi": "%M",
    "ss": "%S",
}
_FIELD = "|".join(_FIELDS)
_DATE_FIELDS = {"yyyy", "yy", "mm", "dd"}

# `${...}` is a time only if its letters are all fields; any other is a variable. `$[0]` is text.
TIME_EXPRESSION = (
    r"\$(?:bizdate|cyctime|gmtdate)(?![A-Za-z0-9])"
    rf"|\$\{{ *(?:{_FIELD})(?:{_FIELD}|[^A-Za-z{{}}$])*+\}}"
    r"|\$\[ *[A-Za-z][^\]$]*+\]?"
)
# Its group is empty for the escape `$${`.
ESCAPE_OR_TIME = re.compile(rf"\$\$\{{|({TIME_EXPRESSION})")

_FORMAT = rf"(?:{_FIELD})(?:[-/:._ T]*(?:{_FIELD}))*+Z?"
_TERM = r" *([+-]) *([0-9]+(?: *\* *[0-9]+)*)(/24(?:/60)?)?"
_PLAIN = re.compile(rf"(?P<format>{_FORMAT})(?P<offsets>(?:{_TERM})*)")
_ADD_MONTHS = re.compile(
    rf"add_months\( *(?P<format>{_FORMAT}) *, *(?P<months>[+-]?[0-9]+(?: *\* *[0-9]+)*) *\)"
    rf"(?P<offsets>(?:{_TERM})*)"
)
_EXPRESSION_MAX_CHARS = 200


class ExpressionError(UsageError, ValueError):
    """A variable or a time expression has no value. Its text is `problem; fix`."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem}; {fix}")
        self.problem = problem
        self.fix = fix


def evaluate(expression: str, scheduled_ms: int, zone: tzinfo) -> str:
    """The value of one match of `TIME_EXPRESSION`."""
    expression = _NAMED.get(expression, expression)
    found = _parse(expression)
    moment = to_datetime(scheduled_ms, zone)
    try:
        if expression.startswith("${"):
            moment = _from_business_date(expression, found, moment)
        else:
            moment = _from_scheduled_time(found, moment, zone)
    except OverflowError:
        raise ExpressionError(f"{expression} leaves the calendar", "use a smaller offset") from None
    return re.sub(_FIELD, lambda field: moment.strftime(_FIELDS[field[0]]), found["format"])


def meant_by(text: str) -> str | None:
    """The time expression that a mistaken one, or a variable that looks like one, stands for."""
    meant = corrected(text) if len(text) <= _EXPRESSION_MAX_CHARS else None
    found = _match(meant) if meant else None
    if meant and found and _ends_in_day(found):
        return f"{meant[:2]}{found['format']}{meant[-1]}{found['offsets']}"
    return meant if found else None


def _match(expression: str) -> re.Match[str] | None:
    if len(expression) > _EXPRESSION_MAX_CHARS or expression[-1] not in "]}":
        return None
    body = expression[2:-1].strip()
    return _PLAIN.fullmatch(body) or _ADD_MONTHS.fullmatch(body)


def _ends_in_day(found: re.Match[str]) -> bool:
    return bool(re.fullmatch(r"-0[0-9]", found["offsets"])) and found["format"].endswith("-mm")


def _parse(expression: str) -> re.Match[str]:
    if not (found := _match(expression)):
        fix = (
            "write lower-case fields as in $[yyyy-mm-dd hh24:mi:ss], and then any offset, as in "
            "${yyyy-mm-dd-1}, $[hh24-1/24] or $[add_months(yyyymmdd,-1)]"
        )
        if meant := meant_by(expression):
            fix = f"write {meant}, as fields are lower-case and mi is the minute"
        raise ExpressionError(f"{expression[:_EXPRESSION_MAX_CHARS]} is not a time expression", fix)
    if _ends_in_day(found):
        raise ExpressionError(
            f"{expression} could end in a day of the month or in an offset",
            "put a fixed day outside, as in ${yyyy-mm}-01, or drop the offset's leading zero",
        )
    return found


def _from_business_date(expression: str, found: re.Match[str], scheduled: datetime) -> datetime:
    fields = set(re.findall(_FIELD, found["format"]))
    if not fields <= _DATE_FIELDS or "/" in found["offsets"]:
        raise ExpressionError(
            f"{expression} counts from the business date, which has no time of day",
            f"write {corrected(expression)}, which counts from the scheduled time",
        )
    terms = re.findall(_TERM, found["offsets"])
    offset = sum(_product(sign + factors) for sign, factors, _ in terms)
    business_date = scheduled - timedelta(days=1)
    if "dd" in fields:
        return business_date + timedelta(days=offset)
    return _add_months(business_date, offset if "mm" in fields else 12 * offset)


def _from_scheduled_time(found: re.Match[str], moment: datetime, zone: tzinfo) -> datetime:
    offsets = {"": 0, "/24": 0, "/24/60": 0}
    for sign, factors, unit in re.findall(_TERM, found["offsets"]):
        offsets[unit] += _product(sign + factors)
    if months := _product(found.groupdict().get("months", "0")):
        moment = _add_months(moment, months)
    # Days move the calendar. Adding none would forget which of two repeated hours this is.
    if days := offsets[""]:
        moment += timedelta(days=days)
    if elapsed_ms := offsets["/24"] * HOUR_MS + offsets["/24/60"] * MINUTE_MS:
        moment = to_datetime(to_ms(moment) + elapsed_ms, zone)
    return moment


def _add_months(moment: datetime, months: int) -> datetime:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    if not 1 <= year <= 9999:
        raise OverflowError
    _, last_day = calendar.monthrange(year, month + 1)
    return moment.replace(year=year, month=month + 1, day=min(moment.day, last_day))


def _product(text: str) -> int:
    return prod(int(factor) for factor in text.split("*"))
