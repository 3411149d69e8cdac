"""What a time format means as Java, Oracle and spreadsheets write it, and how to write that here.

Java's `mm` is the minute and its `HH` runs to 23, so lower-casing a format changes its value.
"""

import re

_FIELD = r"yyyy|yy|mm|dd|hh24|hh12|hh|mi|ss"
_FIELDS = re.compile(_FIELD, re.IGNORECASE)
_EXPRESSION = re.compile(
    rf"\$(?P<opening>[\[{{]) *(?P<call>add_months\( *)?"
    rf"(?P<format>(?:{_FIELD})(?:(?:[-/:._ T]|'T')*(?:{_FIELD}))*+Z?)"
    r"(?P<offsets>[-+*/,) 0-9]*)[\]}]",
    re.IGNORECASE,
)
_YEARS = ("yyyy", "yy")
_DATES = (*_YEARS, "dd")
_HOURS = ("hh24", "hh12", "hh")
_TIMES = (*_HOURS, "mi", "ss")


def fields_of(expression: str) -> list[str]:
    found = _EXPRESSION.fullmatch(expression)
    return _FIELDS.findall(found["format"].lower()) if found else []


def swapped_field(expression: str) -> str | None:
    """`mm` if that stands where a minute belongs, and `mi` if that stands for a month."""
    found = _EXPRESSION.fullmatch(expression)
    pairs = zip(fields_of(expression), _meant(found["format"]), strict=True) if found else ()
    return next((was for was, meant in pairs if was != meant and was in ("mm", "mi")), None)


def corrected(expression: str) -> str | None:
    """The expression that was probably meant. None if it is no time format at all."""
    found = _EXPRESSION.fullmatch(expression)
    if not found or re.search(r"(mm|dd|ss|yyyy)\1", found["format"], re.IGNORECASE):
        return None  # `MMMM` is a month's name
    meant = _meant(found["format"])
    between = [text.replace("'", "").upper() for text in _FIELDS.split(found["format"])]
    form = "".join(text + field for text, field in zip(between, [*meant, ""], strict=True))
    body = (found["call"] or "").lower() + form + found["offsets"]
    if found["opening"] == "[" or found["call"] or "/" in found["offsets"]:
        return f"$[{body}]"
    if set(meant).isdisjoint(_TIMES):
        return f"${{{body}}}"
    # Between braces an offset is in the smallest unit, and between brackets it is in days.
    unit = "" if "ss" in meant else "/24/60" if "mi" in meant else "/24"
    offsets = re.sub(r"(?<=[0-9])(?= *(?:[-+]|$))", unit, found["offsets"].rstrip())
    return f"$[{form}{offsets}]"


def _meant(form: str) -> list[str]:
    written, separators = _FIELDS.findall(form), _FIELDS.split(form)
    meant = []
    for number, field in enumerate(map(str.lower, written)):
        if field in ("mm", "mi"):
            meant.append("mm" if _is_month(written, number, separators[number]) else "mi")
        else:
            meant.append({"hh": "hh24", "hh12": "hh"}.get(field, field))
    return meant


def _is_month(written: list[str], number: int, separator: str) -> bool:
    """Its neighbours tell whether an `mm` or an `mi` is part of a date."""
    fields = [each.lower() for each in written]
    before, field, after = ["", *fields, ""][number : number + 3]
    if field == "mi":
        is_in_date = before in _YEARS or after in _DATES
        return is_in_date and before not in _HOURS and after != "ss" and "mm" not in fields
    if written[number] == "mm" and "MM" in written:
        return False  # as in Java
    if before in _HOURS:
        has_other_month = fields.count("mm") > 1 and "mi" not in fields
        return after in _DATES and separator != ":" and not has_other_month
    return after != "ss" or (before in _DATES and fields.count("mm") == 1)
