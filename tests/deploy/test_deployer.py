"""What `deploy` decides, and what `--stack` opens, on moto."""

import io

import pytest

from tests.support.bench import run_cli
from tests.support.flows import KAFKA, numbered, send_kafka
from tests.support.templated import publish_outputs
from tidegate.backends import stored
from tidegate.errors import TidegateError, UsageError
from tidegate.events import exact_json
from tidegate.operations import deployed
from tidegate.operations.rewrites import start_replay
from tidegate.workflows.runs.creation import start_event_run
from tidegate_ops.deploy.deployer import first_plan, fit_to_stack
from tidegate_ops.deploy.removals import earlier_places
from tidegate_ops.deploy.template.places import Place
from tidegate_ops.project_file import load_project

SHOP = f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}, {{sink: kept}}]}}
      q: {{source: {{type: sqs}}, to: [{{sink: kept}}]}}
    sinks:
      s: {{path: out/}}
      kept: {{path: "kept/{{yyyy}}{{MM}}{{dd}}{{HH}}/"}}
    workflows:
      w: {{nodes: {{n: {{virtual: true}}}}}}
"""


@pytest.fixture
def bench(aws_project):
    bench = aws_project(SHOP)
    bench.queue_url = bench.clients.store("sqs").create_queue(QueueName="q")["QueueUrl"]
    publish_outputs(bench, QSourceQueueUrl=bench.queue_url)
    deployed.reconcile(bench.rt)
    return bench


def plan_for(bench, text, *discard):
    bench.write({"tidegate.yaml": text})
    plan = first_plan(bench.root, load_project(bench.root), "test")
    return fit_to_stack(bench.clients, bench.root, plan, discard)


def test_what_holds_nothing_may_go(bench):
    plan = plan_for(bench, SHOP.replace(" w:", " v:"))
    assert (plan.exists, plan.added, plan.removed) == (True, ["workflow:v"], ["workflow:w"])
    assert plan.previous is None


def test_what_holds_data_goes_only_when_it_is_named(bench):
    send_kafka(bench, numbered(0, 3))
    start_event_run(bench.rt, "w", at_ms=0, key="k", input_json=b"[]")
    bench.clients.store("sqs").send_message(QueueUrl=bench.queue_url, MessageBody="1")
    for old, new, part, held in [
        (" w:", " v:", "workflow:w", "1 unfinished run"),
        (" p:", " renamed:", "pipe:p", "6 pending events"),
        ("{sink: s}, ", "", "pipe:p/sink:s", "3 pending events"),
        ("{type: sqs}", "{type: sqs, queue: theirs}", "pipe:q/source-queue", "1 message"),
    ]:
        changed = SHOP.replace(old, new)
        with pytest.raises(TidegateError, match=rf"(?s){part} holds {held}.*add --discard {part}$"):
            plan_for(bench, changed)
        plan = plan_for(bench, changed, part)
        assert (list(plan.discarded), plan.previous) == ([part], bench.rt.project)
    with pytest.raises(UsageError, match="--discard sink:typo names nothing"):
        plan_for(bench, SHOP, "sink:typo")


def test_a_sink_that_has_sealed_keeps_its_periods(bench):
    daily, abroad = SHOP.replace("{HH}", ""), SHOP + "    timezone: Asia/Kolkata"
    assert plan_for(bench, daily).exists
    bench.advance("65m")
    for changed in (daily, abroad):
        with pytest.raises(TidegateError, match="sink kept: the sink has sealed hours in UTC"):
            plan_for(bench, changed)


def test_commands_act_on_the_deployed_project_and_not_on_local_edits(bench):
    send_kafka(bench, numbered(0, 3))
    bench.write({"tidegate.yaml": SHOP.replace(" p:", " renamed:")})
    pipes = run_cli("-C", bench.root, "stats", "--stack", "test", "--json").json["pipes"]
    assert {name: pipe["received"] for name, pipe in pipes.items()} == {"p": 3, "q": 0}
    printed = run_cli("-C", bench.root, "stats", "--stack", "prod")
    assert printed.code == 1
    assert "there is no stack tidegate-shop-prod in us-east-1" in printed.err


def test_a_repair_s_sink_cannot_be_removed(bench):
    archiving = SHOP.replace(" p: {", " p: {archive: 1d, ")
    bench.redeploy(archiving)
    deployed.reconcile(bench.rt)
    repair = start_replay(bench.rt, "kept", 0, 0)["id"]
    assert plan_for(bench, archiving).previous == bench.rt.project
    with pytest.raises(TidegateError, match=f"remove kept, while {repair} is under way"):
        plan_for(bench, archiving.replace("kept", "other"), "sink:kept")


def test_an_earlier_place_is_kept_while_the_sink_has_objects_there(bench):
    def earlier(path, noted):
        bench.write({"tidegate.yaml": SHOP.replace("out/", path)})
        return earlier_places(bench.rt, load_project(bench.root), {"s": noted, "gone": noted})

    out, second, empty = (Place(None, path) for path in ("out/", "second/", "empty/"))
    assert earlier("out/", []) == {}
    assert "EarlierPlaces" in plan_for(bench, SHOP.replace("out/", "second/")).template.metadata
    publish(bench, "compression: none")
    bench.redeploy(SHOP.replace("out/", "second/"))
    assert earlier("third/", [out, empty, Place("theirs", "out/")]) == {"s": [out, second]}
    assert earlier("out/", [out]) == {"s": [second]}


def test_a_stack_of_an_earlier_release_takes_other_commands_and_no_repair(aws_project):
    bench = aws_project(SHOP.replace(" p: {", " p: {archive: 1d, "))
    del bench.resources.queue_urls["repair"]
    publish_outputs(bench)
    on_stack = ("-C", bench.root, "--stack", "test")
    assert run_cli(*on_stack, "stats").code == 0
    for command in (
        ("replay", "kept", "--from", "2026-01-01", "--to", "2026-01-01"),
        ("erase", "kept", "--where", "true"),
    ):
        refused = run_cli(*on_stack, *command, "--yes")
        assert (refused.code, "run `tidegate deploy --stack test` first" in refused.err) == (
            1,
            True,
        )
    assert run_cli(*on_stack, "repairs", "--json").json == []


def with_sink(settings):
    return SHOP.replace("{path: out/}", f"{{path: out/, {settings}}}")


def publish(bench, settings):
    bench.redeploy(with_sink(settings))
    send_kafka(bench, numbered(0, 3))
    bench.advance("6m")


def test_a_change_of_suffix_is_found_with_the_settings_that_keep_the_old_one(bench):
    assert plan_for(bench, with_sink("compression: zstd")).suffix_changes == []
    publish(bench, "compression: gzip")
    for settings, new, keep in [
        ("compression: gzip, suffix: .jsonl.gz", ".jsonl.gz", ["suffix: .gz"]),
        ("compression: none", "", ["compression: gzip", "suffix: .gz"]),
        ("compression: gzip, format: parquet", ".parquet", ["format: jsonl", "suffix: .gz"]),
    ]:
        assert plan_for(bench, with_sink(settings)).suffix_changes == [("s", ".gz", new, keep)]
        kept = dict(line.split(": ") for line in [*settings.split(", "), *keep])
        lines = ", ".join(f"{key}: {value}" for key, value in kept.items())
        assert plan_for(bench, with_sink(lines)).suffix_changes == []


def test_a_suffix_is_followed_through_a_rename_and_a_removal(bench):
    publish(bench, "compression: gzip")
    renamed = SHOP.replace(" s: ", " t: ").replace("sink: s}", "sink: t}")
    assert [change[:3] for change in plan_for(bench, renamed).suffix_changes] == [("t", ".gz", "")]
    with pytest.raises(TidegateError, match="sink s: the sink's earlier records are in objects"):
        plan_for(bench, SHOP.replace("path: out/", "table: s"))
    bench.redeploy(renamed.replace("out/", "elsewhere/"))
    deployed.reconcile(bench.rt)
    assert [change[:3] for change in plan_for(bench, SHOP).suffix_changes] == [("s", ".gz", "")]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_deploy_asks_before_it_takes_a_stack_from_the_old_zstd_suffix(bench, monkeypatch):
    def deploy(stdin, *flags):
        monkeypatch.setattr("sys.stdin", stdin)
        return run_cli("-C", bench.root, "deploy", "--stack", "test", *flags)

    zstd = with_sink("compression: zstd")
    publish(bench, "compression: zstd")
    assert plan_for(bench, zstd).suffix_changes == []
    as_first_recorded = stored.encode(exact_json.dumps(bench.rt.project.stored()))
    bench.rt.objects.state.put("settings/deployed", as_first_recorded)
    # With no SAM to be found, a deployment that may go ahead stops there.
    monkeypatch.setenv("PATH", str(bench.root))
    for stdin in (io.StringIO("y\n"), Terminal("n\n"), Terminal("\n")):
        refused = deploy(stdin)
        assert refused.code == 1
        assert "`suffix: .zstd`" in refused.err
        assert "add --yes" in refused.err
    assert "SAM CLI is not on the PATH" in deploy(Terminal("y\n")).err
    assert "SAM CLI is not on the PATH" in deploy(io.StringIO(), "--yes").err
    assert plan_for(bench, with_sink("compression: zstd, suffix: .zstd")).suffix_changes == []


def test_deploy_tells_first_of_a_rename_that_would_split_a_window(bench, monkeypatch):
    waiting = SHOP.replace("w: {", 'w: {schedule: "0 0 * * *", after: [{sink: kept}], ')
    bench.redeploy(waiting)
    send_kafka(bench, numbered(0, 3))
    bench.advance("6m")
    renamed = waiting.replace("kept}", "new}").replace("kept:", "new:")
    bench.write({"tidegate.yaml": renamed})
    monkeypatch.setenv("PATH", str(bench.root))
    for stdin, ending in [(Terminal("n\n"), "nothing was deployed"), (io.StringIO(), "SAM CLI")]:
        monkeypatch.setattr("sys.stdin", stdin)
        printed = run_cli("-C", bench.root, "deploy", "--stack", "test").err
        assert printed.index("sink new lacks what sink kept took in") < printed.index(ending)
