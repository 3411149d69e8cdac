"""The workflow commands, as a user types them."""

import pytest

PROJECT = """
    name: x
    timezone: Asia/Tokyo
    workflows:
      load:
        schedule: "0 9 * * *"
        params: {day: "${yyyy-mm-dd}", mode: fine}
        nodes:
          pull: {shell: 'echo pulling; test "${mode}" = fine && echo "${day}"'}
          push: {shell: 'echo "${to} ${workflow.triggerMessage}"', after: [pull], params: {to: db}}
      report:
        schedule: "0 10 * * *"
        after: [{workflow: load}]
        nodes: {done: {virtual: true}}
      slow: {nodes: {a: {virtual: true, delay: 2h}}}
      never: {nodes: {a: {wait_for: {object: nothing}}}}
"""
FIRST = "load@20260101T000000Z"


@pytest.fixture
def cli(project):
    bench = project(PROJECT, files={"input.json": '\ufeff{"n": 1.10}\r\n', "bad.json": "{"})

    def call(*arguments):
        return bench.cli(*(bench.root / a if a.endswith(".json") else a for a in arguments))

    call.bench = bench
    return call


def test_run_prints_as_show_and_starts_no_schedule(cli):
    printed = cli("run", "load", "--at", "2025-03-01 08:00", "--input", "input.json", "--json")
    run = printed.json
    assert (printed.code, run["kind"], run["status"]) == (0, "manual", "succeeded")
    assert (run["scheduled_time"], run["stale"]) == ("2025-02-28T23:00:00Z", False)
    assert (run["params"], run["input"]) == ({"day": "2025-02-28", "mode": "fine"}, {"n": 1.1})
    assert run["nodes"]["push"].items() >= {
        ("status", "succeeded"),
        ("attempts", 1),
        ("started", "2026-01-01T00:00:00Z"),
        ("ended", "2026-01-01T00:00:00Z"),
        ("output", 'db {"n":1.10}'),
    }
    assert cli("show", run["id"], "--json").json == run
    assert [each["id"] for each in cli("runs", "load", "--json").json] == [run["id"]]


def test_a_failed_run_exits_1_and_says_why(cli):
    printed = cli("run", "load", "--param", "mode=$(exit 0)")
    assert printed.code == 1
    assert "● pull" in printed.out
    assert "node pull failed" in printed.err
    logs = cli("logs", printed.out.partition(":")[0], "pull").out
    assert logs.startswith("--- Attempt 1: failed, started 2026-01-01T00:00:00Z\npulling\n")


def test_a_debug_run_of_one_node_for_a_future_time(cli):
    run = cli("run", "load", "--node", "push", "--param", "to=a=b", "--at", "2030-01-01", "--json")
    assert run.json["nodes"]["push"]["output"] == "a=b null"
    assert run.json["nodes"]["pull"]["status"] == "not_run"


def test_run_waits_out_a_delay(cli):
    assert cli("run", "slow", "--json").json["ended"] == "2026-01-01T02:00:00Z"


@pytest.mark.parametrize("workflow", ["slow", "never"])
def test_run_leaves_the_clock_and_the_schedules_alone(cli, workflow):
    cli("advance", "1s")
    cli("--now", "2026-01-02T00:30Z", "run", workflow)
    assert cli("advance", "0s", "--json").json == {"now": "2026-01-02T00:30:00Z"}

    cli("--now", "2026-01-03T00:30Z", "run", workflow)
    assert cli("runs", "load", "--json").json[-1]["id"] == "load@20260102T000000Z"
    cli("advance", "0s")
    assert cli("runs", "load", "--json").json[-1]["status"] == "succeeded"
    assert cli("runs", "load", "--json").json[-1]["id"] == "load@20260103T000000Z"


def test_time_passes_for_a_backfill_and_its_children_alone(project):
    bench = project("""
        name: x
        workflows:
          w:
            schedule: "0 0 * * *"
            nodes: {a: {subflow: flaky}, b: {virtual: true, delay: 10m}}
          flaky:
            referenceable: true
            nodes: {a: {shell: exit 1, retry: {times: 2, interval: 1h}}}
    """)
    bench.advance("1s")
    before_ms = bench.clock.now_ms()
    runs = bench.cli("backfill", "w", "--from", "2025-06-01", "--to", "2025-06-02", "--json").json
    assert [each["ended"] for each in runs] == ["2026-01-01T02:00:01Z", "2026-01-01T04:00:01Z"]
    assert bench.clock.now_ms() == before_ms
    nodes = bench.cli("show", "w@20260101T000000Z", "--json").json["nodes"]
    assert (nodes["a"]["status"], nodes["b"]["status"]) == ("running", "waiting_time")


def test_run_brings_about_the_overdue_scheduled_run_that_it_waits_for(cli):
    cli("advance", "1s")
    assert cli("--now", "2026-01-02T01:00Z", "run", "report").code == 0
    assert cli("advance", "0s", "--json").json == {"now": "2026-01-02T01:00:00Z"}


def test_run_moves_the_clock_to_a_seal_that_is_near(project):
    bench = project("""
        name: x
        sinks: {lake: {path: "lake/{yyyy}/{MM}/{dd}/{HH}/"}}
        workflows:
          w: {schedule: "0 * * * *", after: [{sink: lake}], nodes: {a: {virtual: true}}}
    """)
    bench.advance("1h")
    assert bench.cli("run", "w").code == 0
    assert bench.cli("advance", "0s", "--json").json == {"now": "2026-01-01T01:02:00Z"}


def test_many_failures_do_not_end_the_wait_for_a_delayed_node(project):
    failing = "".join(f"n{n}: {{merge: {{a: [failed]}}}}, " for n in range(30))
    nodes = f"a: {{virtual: true}}, {failing} z: {{virtual: true, delay: 1h}}"
    bench = project(f"name: x\nworkflows: {{w: {{nodes: {{{nodes}}}}}}}")
    assert bench.cli("run", "w", "--json").json["nodes"]["z"]["status"] == "succeeded"


def test_run_ends_when_nothing_will_bring_what_it_waits_for(cli):
    printed = cli("run", "never")
    assert (printed.code, "waits for the object nothing" in printed.err) == (1, True)

    cli("advance", "1s")
    before_ms = cli.bench.clock.now_ms()
    printed = cli("run", "report", "--at", "2026-01-05", "--json")
    assert (printed.code, printed.json["status"]) == (1, "not_run")
    assert "waits for load@20260105T000000Z" in printed.err
    assert cli.bench.clock.now_ms() == before_ms


def test_repairs_are_recorded_and_advance_carries_them_out(cli):
    assert cli("freeze", FIRST, "--node", "pull").code == 0
    cli("advance", "2h")
    why = cli("why", "report@20260101T010000Z").out
    assert f"it waits for {FIRST} (failed)\n    node pull is frozen" in why
    assert cli("set-success", FIRST, "--node", "pull", "--json").json["status"] != "succeeded"
    cli("advance", "1s")
    assert cli("runs", "report", "--json").json[0]["status"] == "succeeded"

    assert cli("rerun", FIRST, "--node", "push").code == 0
    assert cli("kill", FIRST, "--json").json["status"] == "failed"
    assert cli("freeze", "load", "--json").json["frozen"] is True
    assert cli("unfreeze", "load", "--json").json["frozen"] is False


def test_backfill_shows_progress_and_prints_as_runs(cli):
    arguments = ["backfill", "load", "--from", "2025-06-01", "--to", "2025-06-03", "--downstream"]
    assert "6 runs: 3 of load, 3 of report" in cli(*arguments, "--dry-run").out
    assert cli("runs", "load", "--json").json == []

    printed = cli(*arguments, "--parallel", "2", "--reverse", "--json")
    assert printed.code == 0
    assert "Runs ended: 6 of 6" in printed.err
    assert printed.json[::2] == cli("runs", "load", "--json").json
    assert printed.json[0]["scheduled_time"] == "2025-06-01T00:00:00Z"


def test_a_backfill_that_cannot_end_says_so_and_can_be_killed(cli):
    cli("freeze", "load")
    printed = cli("backfill", "load", "--from", "2025-06-01", "--to", "2025-06-02")
    assert printed.code == 1
    assert "tidegate unfreeze load" in printed.err
    assert "tidegate kill backfill-0001" in printed.err
    assert cli("kill", "backfill-0001", "--json").json["counts"] == {"failed": 2}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run lode", "no workflow named 'lode'"),
        ("runs lode", "no workflow named 'lode'"),
        ("run load --param day", "is not NAME=VALUE"),
        ("run load --node pul", "no node named 'pul'"),
        ("run load --at tomorrow", "is not a time"),
        ("run load --input bad.json", "is not one JSON value"),
        ("run load --input gone.json", "cannot be read"),
        ("show load", "is not a run's id"),
        ("show load@20261301T000000Z", "is not a time"),
        ("why load@20260101T000001Z", "there is no run"),
        ("logs load@20260101T000000Z x", "no node named 'x'"),
        ("freeze load --node x", "no node named 'x'"),
        ("kill backfill-9", "there is no backfill"),
        ("backfill slow --from 2025-01-01 --to 2025-01-02", "has no schedule"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(cli, arguments, words):
    printed = cli(*arguments.split())
    assert (printed.code, printed.out) == (2, "")
    assert words in printed.err


def test_runs_are_filtered_by_status_and_by_days_in_the_projects_zone(cli):
    for day, mode in [("01 00:00", "bad"), ("02 23:59:59", "fine"), ("03 00:00", "bad")]:
        cli("run", "load", "--at", f"2025-03-{day}", "--param", f"mode={mode}", "--node", "pull")

    def statuses(*options):
        return [run["status"] for run in cli("runs", "load", "--json", *options).json]

    assert statuses("--from", "2025-03-01", "--to", "2025-03-02") == ["failed", "succeeded"]
    assert statuses("--status", "FAILED", "--from", "2025-03-01 00:00:01") == ["failed"]
    assert statuses("--status", "Not-Run", "--status", "frozen, succeeded") == ["succeeded"]
    assert cli("runs", "load", "--status", "running").out == "load has no such runs\n"
    for options, cause in [
        (("load", "--status", "broken"), "'broken' is not a run's status; use one of not_run, "),
        (("load", "--from", "2025-03-02", "--to", "2025-03-01"), "before it starts"),
    ]:
        printed = cli("runs", *options)
        assert (printed.code, cause in printed.err) == (2, True)


def test_runs_and_show_say_how_long_a_run_took(cli):
    run = cli("run", "never", "--json").json["id"]
    cli("advance", "90s")
    assert cli("runs", "never", "--json").json[0]["took_ms"] == 90_000
    assert ", took 1m 30s so far\n" in cli("show", run).out
    assert "1m 30s" in cli("runs", "never").out
    assert cli("show", "load@20260105T000000Z", "--json").json["took_ms"] is None
