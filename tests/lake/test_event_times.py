import pytest

from tests.support.flows import KAFKA, keys, rows, send_kafka


def lake(settings, content="$.data.value"):
    return f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}]}}
    sinks:
      s: {{path: "out/{{yyyy}}/", content: "{content}", time: $.data.value.at, {settings}}}
    """


@pytest.mark.parametrize(
    ("settings", "at", "words"),
    [
        ("time_unit: ms", 1767225600, "looks like seconds; set time_unit: s"),
        ("time_unit: ms", "1767225600.5", "looks like seconds"),
        ("time_unit: ms", "20260101000000", "looks like a date's digits"),
        ("time_unit: s", 20260101, "looks like a date's digits"),
        ("time_unit: s", 1767225600000, "looks like milliseconds; set time_unit: ms"),
        ("time_unit: ms", 1767225600000000, "looks like microseconds"),
        ("time_unit: s", 1767225600000000000, "looks like nanoseconds"),
        ("time_unit: ms", 0, "before 1980 or after 2200"),
        ("time_unit: ms", 10**400, "before 1980 or after 2200"),
        ("time_unit: s", -1, "before 1980 or after 2200"),
        ("time_unit: ms, time_range: {future: 1h}", 1767225600, "looks like seconds"),
        ("time_unit: ms, time_range: {past: 30d}", 1767225600, "looks like seconds"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_number_in_another_unit_is_invalid(project, settings, at, words):
    bench = project(lake(settings))
    send_kafka(bench, [{"at": at}])
    bench.advance("6m")
    [line] = rows(bench, "invalidRuleData/")
    assert words in line["reason"]
    assert keys(bench) == []


@pytest.mark.parametrize(
    ("settings", "at", "year"),
    [
        ("time_unit: s", 315532800, "1980"),
        ("time_unit: ms", 7289654399999, "2200"),
        ("time_unit: s, time_range: {past: 30000d}", -1, "1969"),
        ("time_unit: s, time_range: {future: 100000d}", 7289654400, "2201"),
        ("time_unit: s", "1969-07-20T20:17:00Z", "1969"),
    ],
)
def test_times_that_are_allowed(project, settings, at, year):
    bench = project(lake(settings))
    send_kafka(bench, [{"at": at}])
    bench.advance("6m")
    assert [key.split("/")[1] for key in keys(bench)] == [year]


@pytest.mark.parametrize(
    ("content", "settings", "kept"),
    [
        ("$.data.value.public", "", {"public": {"n": "x"}}),
        ("$.data.value.public", "columns: {n: integer}", {"public": {"n": "x"}}),
        ("$.data.value.list[1]", "", {"list": [None, "shown"]}),
        ("$.data.value.list[-2]", "", {"list": ["shown", None]}),
    ],
)
def test_an_invalid_line_holds_only_what_content_would_have_stored(
    project, content, settings, kept
):
    bench = project(lake(settings, content))
    value = {"public": {"n": "x"}, "private": "hush", "list": ["hush", "shown", "hush"]}
    send_kafka(bench, [value | {"at": "2026-01-01T00:00:00Z" if settings else "soon"}])
    bench.advance("6m")
    [line] = rows(bench, "invalidRuleData/")
    assert (line["event"]["id"], line["event"]["data"]) == ("t-0-0", {"value": kept})
    assert "hush" not in str(line)
