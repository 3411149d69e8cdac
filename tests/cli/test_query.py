"""`tidegate query`, on the local store and with `--stack` on moto."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest
from msgspec.structs import replace

from tests.support.bench import run_cli
from tests.support.flows import KAFKA, keys, send_kafka
from tests.support.processes import sealed_environment
from tests.support.templated import publish_outputs
from tidegate.backends import stored
from tidegate.operations import deployed
from tidegate.sinks import state

SHOP = f"""
    name: shop
    timezone: America/New_York
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: lake}}, {{sink: web-clicks}}, {{sink: flat}}]}}
      q: {{source: {{type: sqs}}, to: [{{sink: order}}]}}
    sinks:
      lake:
        path: "lake/{{yyyy}}{{MM}}{{dd}}/{{HH}}/"
        content: $.data.value
        columns: {{amount: "decimal(18,2)"}}
      web-clicks:
        path: "clicks/{{yyyy}}{{MM}}{{dd}}/"
        timezone: Asia/Tokyo
        content: $.data.value
        format: parquet
      flat: {{path: flat/, content: $.data.value}}
      order: {{path: "order/{{yyyy}}{{MM}}{{dd}}/"}}
    workflows:
      w:
        nodes:
          n:
            read: {{lake: {{sink: lake, periods: all}}}}
            sql: select *, timestamp '2026-01-01' as t from lake order by n
"""
VIEWS = 'The views are: lake, "web-clicks", flat, "order".'


def filled(bench):
    """A record in each of 09:00, 10:00 and 11:00 in New York. The last hour is still open."""
    for n in range(3):
        bench.advance_to(f"2026-01-01T{14 + n}:10Z")
        send_kafka(bench, [{"n": n, "amount": "1.10", "tags": [{"a": n}]}], offset=n)
    bench.advance("10m")
    return bench


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield tmp_path
    assert list(tmp_path.glob("tidegate-query-*")) == []


@pytest.fixture
def bench(project):
    return filled(project(SHOP, now="2026-01-01T14:00Z"))


@pytest.fixture(params=["local", "stack"])
def anywhere(request):
    """A bench, and a function that queries it."""
    if request.param == "local":
        bench, where = request.getfixturevalue("bench"), []
    else:
        bench = filled(request.getfixturevalue("aws_project")(SHOP, now="2026-01-01T14:00Z"))
        publish_outputs(bench)
        deployed.reconcile(bench.rt)
        where = ["--stack", "test"]
    return bench, lambda *words: run_cli("-C", bench.root, "query", *words, "--json", *where)


@pytest.fixture
def bare(tmp_path):
    (tmp_path / "tidegate.yaml").write_text("name: shop")
    return lambda *words: run_cli("-C", tmp_path, "query", *words)


def numbers(printed):
    assert printed.code == 0, printed.err
    return sorted(row["n"] for row in printed.json)


def test_each_sink_is_a_view_and_the_result_is_the_last_statements(anywhere):
    _, query = anywhere
    printed = query("""
        begin; create table t as from LAKE; commit;
        select sum(t.amount) as total, count(*) as n
        from t join "Web-Clicks" using (n) join flat using (n);
    """)
    assert printed == (0, '[{"total":3.30,"n":3}]\n', "")


def test_a_sink_that_is_not_named_is_not_read(anywhere):
    bench, query = anywhere
    bench.rt.objects.bucket().delete(keys(bench, "flat/"))
    assert numbers(query("select n, 'flat' as flat from lake as flat -- from flat")) == [0, 1, 2]
    assert numbers(query("with flat as (select 7 as n) from flat")) == [7]
    assert {row["name"] for row in query("show tables").json} == set(bench.rt.project.sinks)
    failed = query("from flat")
    assert (failed.code, failed.out, "flat/" in failed.err) == (1, "", True)


def test_periods_outside_the_range_are_not_read(anywhere):
    bench, query = anywhere
    bench.rt.objects.bucket().delete(keys(bench, "lake/20260101/09/"))
    assert numbers(query("from lake", "--from", "2026-01-01 10:59")) == [1, 2]
    bench.rt.objects.bucket().delete(keys(bench, "lake/20260101/11/"))
    printed = query("from lake", "--from", "2026-01-01 10:00", "--to", "2026-01-01 10:59:59")
    assert numbers(printed) == [1]
    assert "1 object in the hours from 2026-01-01T15:00:00Z until 2026-01-01T16:00" in printed.err


def test_a_range_takes_whole_periods_in_the_sinks_zone(bench):
    def read(view, *bounds):
        return numbers(bench.cli("query", f'select n from "{view}"', *bounds, "--json"))

    assert read("lake", "--to", "2026-01-01 10:00") == [0, 1]
    assert read("lake", "--from", "2026-01-01", "--to", "2026-01-01") == [0, 1, 2]
    assert read("lake", "--to", "2025-12-31") == read("lake", "--from", "2026-01-02") == []
    # Tokyo's day ends at 10:00 in New York.
    assert read("web-clicks", "--to", "2026-01-01 09:00") == [0]
    assert read("web-clicks", "--from", "2026-01-01 23:00") == [1, 2]


def test_a_range_says_so_where_it_cannot_apply(bench):
    def read(view):
        return bench.cli("query", f"select n from {view}", "--to", "2026-01-01 09:00", "--json")

    assert (numbers(read("flat")), "all of it is read" in read("flat").err) == ([0, 1, 2], True)
    bench.redeploy(SHOP.replace("flat/", '"flat/{yyyy}{MM}{dd}/"').replace("{HH}/", ""))
    assert (numbers(read("flat")), "leaves out the objects" in read("flat").err) == ([], True)
    assert (read("lake").code, "has sealed hours" in read("lake").err) == (1, True)


def test_json_is_what_a_node_gives(bench):
    rows = bench.cli("query", bench.rt.project.workflow("w").nodes["n"].sql, "--json").out.strip()
    assert rows.startswith('[{"amount":1.10,"n":0,"tags":[{"a":0}],"t":"2026-01-01T00:00:00Z"},')
    assert f'"output":{rows}' in bench.cli("run", "w", "--json").out


def test_a_zone_that_a_statement_sets_is_kept_and_moves_no_time(project):
    bench = project(SHOP.replace("columns: {", "columns: {t: timestamptz, "))
    send_kafka(bench, [{"t": "2026-01-01T00:00:00"}])
    bench.advance("10m")
    printed = bench.cli("query", "set timezone = 'Japan'; select t, hour(t) h from lake", "--json")
    assert printed.json == [{"t": "2026-01-01T00:00:00Z", "h": 9}]


def test_describe_and_an_empty_sink(bench):
    described = bench.cli("query", "describe lake", "--json").json
    assert [row["column_type"] for row in described[:2]] == ["DECIMAL(18,2)", "BIGINT"]
    empty = bench.cli("query", 'select a, sum(b) from "order" group by all', "--json")
    assert (empty.code, empty.out, "published nothing yet" in empty.err) == (0, "[]\n", True)


def test_a_damaged_object_is_named_by_its_key(bench):
    key = keys(bench, "clicks/")[0]
    bench.rt.objects.bucket().put(key, b"PAR1 this is no footer PAR1")
    failed = bench.cli("query", 'from "web-clicks"')
    assert (failed.code, key in failed.err) == (1, True)


def test_a_view_that_the_disk_cannot_hold_is_refused(bench):
    first = next(state.OBJECTS.query(bench.rt, "lake"))
    bench.rt.table.write(stored.put(first.key, replace(first.value, size_bytes=2**60)))
    failed = bench.cli("query", "from lake")
    assert (failed.code, "has room for" in failed.err, "TMPDIR" in failed.err) == (1, True, True)


def test_a_mistake_names_its_place_and_the_views(bench):
    for sql, marked, advice in [
        ("select 'é';\nselect 1; select nope, n\nfrom lake", "nope", "LINE 2:"),
        ("from lak", "lak", 'Did you mean "lake"?'),
        ("select 1 from web-clicks", "-", 'needs double quotes: "web-clicks"'),
        ("from order", "order", 'needs double quotes: "order"'),
    ]:
        refused = bench.cli("query", sql, "--json")
        assert (refused.code, refused.out) == (2, "")
        assert advice in refused.err and VIEWS in refused.err
        lines = refused.err.splitlines()
        at = next(n for n, line in enumerate(lines) if "^" in line)
        assert lines[at - 1][lines[at].index("^") : lines[at].rindex("^") + 1] == marked


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ([" ; "], "no statement"),
        (["from lake"], "the project has no sinks"),
        (["select '\udce9'"], "not UTF-8"),
        (["select 1", "--from", "2026-02-01", "--to", "2026-01-01"], "swap"),
        (["select 1", "--to", "yesterday"], "is not a time"),
        (["select st_point(1, 2)"], "downloads no extension"),
        (["select 1; /* now */ FORCE INSTALL x FROM './none'"], "downloads no extension"),
        (["set global autoinstall_known_extensions = true"], "downloads no extension"),
    ],
)
def test_bad_usage(bare, words, advice):
    refused = bare(*words)
    assert (refused.code, refused.out, advice in refused.err) == (2, "", True)


def test_files_are_found_in_the_projects_folder(bare, tmp_path):
    (tmp_path / "rates.csv").write_text("n\n4\n")
    assert numbers(bare("from read_csv('rates.csv')", "--json")) == [4]


def test_the_table_shows_values_as_text(bare):
    printed = bare("""
        from (values
            (20260101, 0::decimal(18,8), '[bold]' || chr(27) || '[2J' || chr(10), {a: [1]}),
            (null, 1.5, 'NULL', null),
            (3, null, '日本', null)
        ) t(id, price, note, nested)
    """)
    assert printed.out.splitlines() == [
        "      id       price  note             nested",
        "────────  ──────────  ───────────────  ─────────",
        '20260101  0.00000000  [bold]\\x1b[2J\\n  {"a":[1]}',
        '    NULL  1.50000000  "NULL"           NULL',
        "       3        NULL  日本             NULL",
        "",
        "3 rows",
    ]


def test_long_and_wide_results_stay_readable(bare):
    endless = bare("from range(1000000000000)").out
    assert endless.endswith("999\n\nThe first 1,000 rows; --json gives them all\n")
    cut = bare("select repeat('x', 5000) as v from range(2)").out
    assert cut.endswith("x…\n\n2 rows; --json gives the long values whole\n")
    assert "x" * 5000 in bare("select repeat('x', 5000) as v").out
    wide = bare(f"select {', '.join(f'{n} as c{n}' for n in range(200))} from range(2)").out
    assert "c199  199\n── Row 2 ──\nc0    0\n" in wide


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "closed pipe"])
def test_an_endless_query_streams_and_ends_quietly(bench, scratch, ending):
    # After a signal, DuckDB is still looking for a row that it will never find.
    rare = "" if ending == "closed pipe" else "where range < 3000 or hash(range) = 1"
    sql = f"create table t as from lake; select range as n from range(1000000000000) {rare}"
    main = "from tidegate_ops.cli.app import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", main, "-C", bench.root, "query", sql, "--json"],
        env=sealed_environment(scratch, TMPDIR=str(scratch)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            assert os.read(command.stdout.fileno(), 8) == b'[{"n":0}'
            assert list(scratch.glob("tidegate-query-*"))
            if ending == "closed pipe":
                command.stdout.close()
            else:
                command.send_signal(ending)
            assert command.communicate(timeout=30)[1] == b""
            assert command.returncode == (1 if ending == "closed pipe" else 130)
        finally:
            command.kill()
