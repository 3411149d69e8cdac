from contextlib import suppress
from datetime import UTC

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegate.times import parse_time, zone_named
from tidegate.workflows.definition.parameters import ExpressionError
from tidegate.workflows.definition.variables import workflow_scope

NEW_YORK = zone_named("America/New_York")


def value(text, time="2025-11-01 02:30:45", zone=NEW_YORK):
    return workflow_scope({"p": text}, parse_time(time, zone), zone, None).params["p"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$bizdate", "20251031"),
        ("${yyyymmdd}", "20251031"),
        ("${yyyy-mm-dd}", "2025-10-31"),
        ("${yyyymmdd-7*2}", "20251017"),
        ("${yyyymm-1}", "202509"),
        ("${yyyymm}01", "20251001"),
        ("$cyctime", "20251101023045"),
        ("$[yyyymmddhh24miss]", "20251101023045"),
        ("$gmtdate", "20251101"),
        ("$[hh24-1/24]", "01"),
        ("$[yyyymmdd-1-1/24]", "20251031"),
        ("$[add_months(yyyymmdd,-1)]", "20251001"),
        ("${yy/mm/dd+1}", "25/11/01"),
        ("${yyyy-1}", "2024"),
        ("${yyyy-mm-dd-1}", "2025-10-30"),
        ("$[hh24:mi-45/24/60]", "01:45"),
        ("$[yyyy-mm-ddThh24:mi:ss]", "2025-11-01T02:30:45"),
        ("$[add_months(yyyy-mm-dd, 12*2)-1]", "2027-10-31"),
        ("$[hh+12/24] $[hh24+12/24]", "02 14"),
        ("t_$bizdate_x", "t_20251031_x"),
        ("$${yyyy} $[0] $bizdates 01", "${yyyy} $[0] $bizdates 01"),
    ],
)
def test_values(text, expected):
    assert value(text) == expected


def test_months_clamp():
    assert value("$[add_months(yyyymmdd,-1)]", "2024-03-31") == "20240229"
    assert value("${yyyy-1}", "2024-03-01") == "2023"


def test_days_move_the_calendar_and_hours_are_elapsed():
    assert value("$[dd hh24-1] $[dd hh24-24/24]", "2026-03-08 12:00") == "07 12 07 11"
    assert value("$[hh24] $[hh24-1/24]", "2026-11-01T06:00Z") == "01 01"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("${hh24}", r"write \$\[hh24\]"),
        ("${yyyymmdd-1/24}", "no time of day"),
        ("$[YYYY]", "lower-case"),
        ("$[yyyymmdd-1/7]", "not a time expression"),
        ("$[yyyymmdd", "not a time expression"),
        ("${yyyy-mm-01}", "fixed day outside"),
        ("${yyyy-99999}", "smaller offset"),
    ],
)
def test_mistakes_come_with_a_fix(text, advice):
    with pytest.raises(ExpressionError, match=advice):
        value(text)


PIECES = [*"-+*/, ()]}$", "yyyy", "mm", "dd", "hh24", "add_months(", "1", "/24", "9" * 12, "٣"]


@settings(max_examples=300)
@given(st.sampled_from(["${", "$[", "${dd-", "$[dd+"]), st.lists(st.sampled_from(PIECES)))
def test_only_our_own_error_is_raised(opening, pieces):
    with suppress(ExpressionError):
        text = opening + "".join(pieces) + ("]" if "[" in opening else "}")
        assert isinstance(value(text, zone=UTC), str)
