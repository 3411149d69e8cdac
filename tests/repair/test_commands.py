"""`replay`, `erase`, `repairs` and `kill`, as a user types them and as the API takes them."""

import io

import pytest

from tests.support.api import Api, call
from tests.support.flows import KAFKA, numbered, numbers, send_kafka
from tidegate.operations import rewrites

DAY = ("--from", "2026-01-01", "--to", "2026-01-01")
STEPS = """
def doubled(event):
    event["data"]["value"]["n"] *= 2
    return event

def fails(event):
    raise ValueError("not yet")
"""
DOUBLED = "transform: [{python: 'steps:doubled'}]"


def shop(stage="", zone="UTC"):
    return f"""
    name: shop
    pipes:
      p:
        source: {KAFKA}
        archive: 30d
        to: [{{sink: s}}]
        {stage}
    sinks:
      s: {{path: "out/{{yyyy}}{{MM}}{{dd}}/", content: $.data.value, timezone: {zone}}}
    """


@pytest.fixture
def bench(project):
    """Its sink has 0, 2 and 4, and should have 0, 1 and 2."""
    made = project(shop(DOUBLED), files={"steps.py": STEPS})
    send_kafka(made, numbered(0, 3))
    made.advance("10m")
    made.redeploy(shop())
    return made


@pytest.fixture
def answer(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    return lambda text: monkeypatch.setattr("sys.stdin", Terminal(text))


@pytest.mark.parametrize(
    ("command", "shown", "left"),
    [
        (("replay", "s", *DAY), "Would replay 1 period of s: 3 rows", [0, 1, 2]),
        (("erase", "s", "--where", "n = 4"), "Would erase 1 row of s", [0, 2]),
    ],
)
def test_it_shows_a_dry_run_and_acts_only_on_a_yes(bench, answer, command, shown, left):
    unasked = bench.cli(*command)
    assert (unasked.code, "--yes" in unasked.err) == (1, True)
    assert bench.cli("repairs", "--json").json == []
    for typed in ("", "no\n"):
        answer(typed)
        declined = bench.cli(*command, "--json")
        assert (declined.code, declined.out, shown in declined.err) == (1, "", True)
    assert (shown in bench.cli(*command, "--dry-run").out, numbers(bench)) == (True, [0, 2, 4])
    answer("Y\n")
    done = bench.cli(*command, "--json")
    assert (done.code, numbers(bench), "goes on" in done.err) == (0, left, True)
    jobs = bench.cli("repairs", "--json").json
    assert [each["dry_run"] for each in jobs] == [False, True, True, True, True]
    assert bench.cli("repairs", jobs[0]["id"], "--json").json["result"] == done.json


def test_erase_prints_the_fields_that_are_promised(bench):
    printed = bench.cli("erase", "s", "--where", "n = 2", "--yes", "--json")
    assert list(printed.json) == ["rows", "objects", "archived", "failures", "remaining"]
    assert len(bench.cli("repairs", "--json").json) == 1


def test_a_refusal_exits_with_1_and_is_not_asked_about(bench, answer):
    bench.redeploy(shop("transform: [{python: 'steps:fails'}]"))
    answer("y\n")
    for more in ([], ["--yes"]):
        refused = bench.cli("replay", "s", *DAY, "--json", *more)
        assert (refused.code, refused.out, "--drop" in refused.err) == (1, "", True)
        assert "[y/N]" not in refused.err and "record t-0-0" in refused.err
    assert (bench.cli("replay", "s", *DAY, "--drop").code, numbers(bench)) == (0, [])


def test_a_date_is_the_sinks_own_day(project):
    bench = project(shop(zone="Asia/Tokyo"), now="2025-12-31T14:00Z")
    for offset in range(3):
        send_kafka(bench, [{"n": offset}], offset=offset)
        bench.advance("13h")
    found = bench.cli("replay", "s", *DAY, "--dry-run", "--json").json
    assert [(each["start"], each["after"]) for each in found["periods"]] == [
        ("2025-12-31T15:00:00Z", 1)
    ]
    assert "2026-01-01 00:00" in bench.cli("replay", "s", *DAY, "--dry-run").out


def test_kill_stops_a_job_that_its_command_has_left(bench):
    started = rewrites.start_erase(bench.rt, "s", "n = 2")
    assert "under way" in bench.cli("replay", "s", *DAY, "--yes").err
    killed = bench.cli("kill", started["id"], "--json").json
    assert (killed["status"], killed["error"], numbers(bench)) == (
        "refused",
        "it was killed",
        [0, 2, 4],
    )
    assert bench.cli("replay", "s", *DAY, "--yes").code == 0
    assert bench.cli("kill", "erase-nothing").code == 2


def test_trace_explains_a_replayed_record(project):
    bench = project(shop("transform: [{python: 'steps:fails'}]"), files={"steps.py": STEPS})
    send_kafka(bench, [{"n": 1}])
    bench.advance("25h")
    bench.redeploy(shop().replace("out/", "new/"))
    assert bench.cli("replay", "s", *DAY, "--yes").code == 0
    [found] = bench.cli("trace", "p", "--json").json
    assert (found["outcome"], found["reason"], numbers(bench, "new/")) == ("accepted", None, [1])
    assert found["targets"] == [
        {"target": "sink:s", "status": "delivered", "where": "new/20260101/"}
    ]


def test_the_api_starts_lists_and_kills_them(bench):
    api, day = Api(bench), {"from": "2026-01-01", "to": "2026-01-01"}
    started = call(bench.rt, "POST", "/api/sinks/s/replay", day)
    assert (started.status, started.json["status"]) == (202, "running")
    assert call(bench.rt, "POST", "/api/sinks/s/erase", {"where": "n = 1"}).status == 409
    bench.advance("5m")
    assert api.get(f"/api/repairs/{started.json['id']}")["result"]["after"] == 3
    assert call(bench.rt, "POST", f"/api/repairs/{started.json['id']}/kill").status == 409
    assert call(bench.rt, "POST", "/api/tables/s/erase", {"where": "n = 1"}).status == 400
    killed = api.post("/api/sinks/s/erase", {"where": "n = 2"})
    api.post(f"/api/repairs/{killed['id']}/kill")
    bench.advance("5m")
    api.post("/api/sinks/s/erase", {"where": "n = 1"})
    bench.advance("5m")
    statuses = [[each["status"] for each in page] for page in api.pages("/api/repairs?limit=2")]
    assert (statuses, numbers(bench)) == ([["succeeded", "refused"], ["succeeded"]], [0, 2])
