"""`${interval.start}` and `${interval.end}`."""

from itertools import pairwise

from tests.support.bench import at
from tests.support.checking import assert_marked
from tests.workflows.dependencies.test_late_runs import lake, send
from tidegate.operations import backfills
from tidegate.workflows.runs.creation import start_event_run

ENDS = '{from: "${interval.start}", to: "${interval.end}"}'
NEW_YORK = "timezone: America/New_York"


def flow(cron, more=""):
    return f'w: {{schedule: "{cron}", params: {ENDS}, nodes: {{a: {{work: a}}}}, {more}}}'


def seen(d, name="a"):
    return [(call.event["params"]["from"], call.event["params"]["to"]) for call in d.work.of(name)]


def test_the_repeated_hour_is_told_apart_by_its_offset(desk):
    d = desk(flow("0 * * * *"), top=NEW_YORK, now="2026-11-01T04:30Z")
    d.advance("3h")
    ends = ["00:00:00-04:00", "01:00:00-04:00", "01:00:00-05:00", "02:00:00-05:00"]
    assert seen(d) == list(pairwise(f"2026-11-01T{each}" for each in ends))


def test_a_backfill_and_its_preview_agree_across_a_skipped_time(desk):
    d = desk(flow("30 2 * * *"), top=NEW_YORK, now="2026-04-01T12:00Z")
    days = ("w", "2026-03-08T00:00Z", "2026-03-09")
    preview = backfills.preview_backfill(d.rt, d.request(*days))
    d.backfill(*days)
    ends = ["07T02:30:00-05:00", "08T03:00:00-04:00", "09T02:30:00-04:00"]
    assert seen(d) == list(pairwise(f"2026-03-{each}" for each in ends))
    assert [tuple(each["params"].values()) for each in preview] == seen(d)


def test_a_run_between_two_times_has_the_earlier_ones(desk):
    d = desk(flow("0 2 * * *"), now="2026-01-05T09:30Z")
    d.run()
    start_event_run(d.rt, "w", at_ms=d.rt.now_ms(), key="k", input_json=b"[]")
    d.settle()
    d.run(at_ms=at("2026-01-03T02:00Z"), params={"to": "never"})
    between = ("2026-01-04T02:00:00Z", "2026-01-05T02:00:00Z")
    assert seen(d) == [between, between, ("2026-01-02T02:00:00Z", "never")]


def test_loops_subflows_and_late_runs_keep_the_window_of_an_edit(desk):
    def nested(cron):
        return f"""
        w:
          schedule: "{cron}"
          after: [{{sink: s}}]
          on_late: rerun
          nodes:
            a: {{work: a, params: {ENDS}}}
            each:
              foreach:
                items: [1]
                nodes: {{b: {{work: b, params: {ENDS}}}, call: {{subflow: inner}}}}
        inner:
          {{referenceable: true, timezone: "UTC+5:30", params: {ENDS}, nodes: {{c: {{work: c}}}}}}
        """

    d = desk(nested("0 10 * * *"), top=lake(), now="2026-01-02T09:55Z")
    d.advance_to("2026-01-02T11:55Z")
    d.redeploy(nested("0 * * * *"))
    d.advance_to("2026-01-02T12:10Z")
    send(d, "2026-01-02T10:30:00Z")
    d.advance("20m")
    edited = ("2026-01-02T10:00:00Z", "2026-01-02T12:00:00Z")
    assert d.runs("w", "kind") == ["scheduled", "scheduled", "late"]
    assert seen(d) == seen(d, "b") == [("2026-01-01T10:00:00Z", edited[0]), edited, edited]
    assert seen(d, "c")[1:] == [("2026-01-02T15:30:00+05:30", "2026-01-02T17:30:00+05:30")] * 2


def test_in_code_and_paths_beside_a_parameter_named_interval(desk):
    workflow = """
        w:
          schedule: "0 2 * * *"
          timezone: Asia/Tokyo
          params: {interval: 5m}
          nodes:
            put:
              sql: select ${interval} as every, epoch(${interval.start}::timestamptz)::int as s
              write: "out/${interval.end}/"
            get: {after: [put], read: {v: "out/${interval.end}/"}, sql: from v}
            say: {shell: "echo ${interval} '${interval.start}'"}
    """
    d = desk(workflow, now="2026-01-05T00:00Z")
    outputs = d.nodes(d.run(), "output")
    assert outputs["put"]["path"] == "out/2026-01-05T02:00:00+09:00/"
    assert outputs["get"] == [{"every": "5m", "s": at("2026-01-03T17:00Z") // 1000}]
    assert outputs["say"] == "5m 2026-01-04T02:00:00+09:00"


def test_what_check_says(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: shop
        workflows:
          hook:
            params: {since: "${interval.start}"}  #! workflow hook has no schedule; give hook a
            nodes:
              a: {shell: "echo ${interval.end}"}  #! workflow hook has no schedule
              b: {subflow: middle}
          middle: {referenceable: true, nodes: {a: {subflow: shared}}}
          shared:
            referenceable: true
            nodes:
              a: {sql: "select ${interval.end}"}  #! workflow hook, which calls this one, has no
          own: {referenceable: true, nodes: {a: {sql: "select ${interval.end}"}}}
          daily:
            schedule: "0 2 * * *"
            params: {a: "${interval.from}"}  #! use ${interval.start} or ${interval.end}
            nodes:
              a: {subflow: own}
              b: {subflow: shared}
              c: {shell: "echo ${interval.start:0:10}"}  #! is not a variable
              d: {http: {url: "https://example.com/?since=${interval.start}"}}
              e:
                foreach:
                  items: [1, 2]
                  nodes:
                    a: {sql: select 1, write: "out/${interval.end}/"}  #! each item of the loop
        """,
    )


def test_on_failure_gets_the_interval_of_the_failed_run(desk):
    handler = f"h: {{referenceable: true, params: {ENDS}, nodes: {{b: {{work: b}}}}}}"
    d = desk(f"{flow('@hourly', 'on_failure: h')}\n{handler}", now="2026-01-05T09:55Z")
    d.work.failing.add("a")
    d.advance("10m")
    assert seen(d, "b") == [("2026-01-05T09:00:00Z", "2026-01-05T10:00:00Z")]
