"""Schedules written for Quartz or EventBridge, which number the weekdays from Sunday = 1.

Only `check` asks. A schedule that is stored or deployed already keeps the meaning that it had.
"""

import re

from tidegate.workflows.definition.cron import WEEKDAYS

_DAY = rf"0?[0-7]|{'|'.join(WEEKDAYS)}"
_TERM = re.compile(
    rf"(?P<first>{_DAY})(?:(?P<nth>L|#[1-5])|(?:-(?P<last>{_DAY}))?(?:/(?P<step>[1-7]))?)"
)
_NUMBERED = re.compile(r"(?:^|[,-])[0-9]")
_DAY_ZERO = re.compile(r"(?:^|[,-])0+(?![0-9])")
_WRAPPED = re.compile(r"\s*cron\((.*)\)\s*", re.IGNORECASE)
_YEAR = re.compile(r"[*?]|[*0-9][0-9,/-]+")


def refuse_other_dialects(text: str) -> None:
    """Raises `ValueError("what is wrong; the line to write")`."""
    wrapped = _WRAPPED.fullmatch(text)
    fields = (wrapped[1] if wrapped else text).split()
    # EventBridge requires a `?` in one of its two day fields, which are our hour and month.
    if len(fields) == 6 and (wrapped or "?" in (fields[2], fields[4])):
        raise _ends_in_year(text, "EventBridge", fields)
    if len(fields) == 7 and "?" in (fields[3], fields[5]) and _YEAR.fullmatch(fields[6]):
        raise _ends_in_year(text, "Quartz", fields)
    if len(fields) == 6 and fields[3] == "?" and _NUMBERED.search(fields[5]):
        named = _with_names(fields)
        example = "MON-FRI" if _NUMBERED.search(named.split()[-1]) else named
        raise ValueError(
            f"{text!r} numbers its weekday, and Sunday is 1 in Quartz but 0 in cron; "
            f"name the day, as in {example!r}"
        )


def _ends_in_year(text: str, dialect: str, fields: list[str]) -> ValueError:
    years = "" if fields[-1] in ("*", "?") else ", and limit the years with `start` and `end`"
    return ValueError(
        f"{text!r} is in {dialect}'s form, which ends with a year; "
        f"write {_with_names(fields[:-1])!r}{years}"
    )


def _with_names(fields: list[str]) -> str:
    """The line with its last field, the weekday, by name."""
    terms = fields[-1].upper().split(",")
    # Quartz has no day 0, so a line with one counts as cron does.
    sunday = 0 if _DAY_ZERO.search(fields[-1]) else 1
    return " ".join([*fields[:-1], ",".join(_named(term, sunday) for term in terms)])


def _named(term: str, sunday: int) -> str:
    if not (found := _TERM.fullmatch(term)):
        return term

    def position(day: str) -> int:
        return WEEKDAYS.index(day) if day in WEEKDAYS else int(day) - sunday

    first = position(found["first"])
    if not (found["last"] or found["step"]):
        return WEEKDAYS[first % 7] + (found["nth"] or "")
    last = position(found["last"] or "7")
    if first < last < 7 and not found["step"]:
        return f"{WEEKDAYS[first]}-{WEEKDAYS[last]}"
    # Spelled out, since cron has no range across Sunday, and its steps run on to a second Sunday.
    days = range(first, last + (8 if last < first else 1), int(found["step"] or 1))
    return ",".join(dict.fromkeys(WEEKDAYS[day % 7] for day in days))
