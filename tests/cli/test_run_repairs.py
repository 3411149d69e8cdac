"""Repairs of runs and backfills, as the person on call types them."""

import pytest

from tests.support.api import Api

PROJECT = """
    name: x
    workflows:
      load:
        schedule: "0 9 * * *"
        on_failure: tell
        params: {day: "$[dd]"}
        nodes:
          pull: {virtual: true}
          push: {shell: 'test "${day}" != 02', after: [pull], retry: {times: 1, interval: 1h}}
      tell:
        referenceable: true
        nodes: {post: {shell: 'echo "${workflow.triggerMessage.nodes.push}"'}}
"""
MENDED = PROJECT.replace("!= 02", "!= 99")
RANGE = ("--from", "2025-12-01", "--to", "2025-12-03")


@pytest.fixture
def bench(project):
    return project(PROJECT)


def test_a_rerun_says_that_the_code_has_changed_and_latest_takes_it(bench):
    run = bench.cli("run", "load", "--at", "2025-12-02 09:00", "--json").json["id"]
    [handler] = bench.cli("runs", "tell", "--json").json
    assert "status 1" in bench.cli("show", handler["id"], "--json").json["nodes"]["post"]["output"]

    bench.redeploy(MENDED)
    printed = bench.cli("rerun", run)
    assert "Node push has changed" in printed.err
    assert f"tidegate rerun {run} --latest" in printed.err
    assert bench.cli("kill", run, "--node", "push").out.startswith(f"Killed node push of {run}")
    bench.advance("2h")

    printed = bench.cli("rerun", run, "--latest", "--json")
    assert (printed.err, printed.json["nodes"]) == ("", ["push"])
    bench.advance("1m")
    assert bench.cli("show", run, "--json").json["status"] == "succeeded"


def test_a_failed_backfill_is_previewed_and_resumed(bench):
    assert "tidegate backfill --resume backfill-0001" in bench.cli("backfill", "load", *RANGE).err
    bench.redeploy(MENDED)
    preview = bench.cli("backfill", "load", *RANGE, "--missing", "--dry-run").out
    assert preview.count("left out") == 2
    assert "It would make 1 run" in preview
    assert bench.cli("backfill", "--resume", "backfill-0001", "--dry-run").out == preview

    printed = bench.cli("backfill", "--resume", "backfill-0001", "--json")
    assert [run["id"] for run in printed.json] == ["load@20251202T090000Z.backfill-0002"]
    printed = bench.cli("backfill", "load", *RANGE, "--missing", "--json")
    assert (printed.code, printed.json) == (0, [])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("backfill", "load"), "--from and --to, or --resume"),
        (("backfill", "--resume", "backfill-0001", *RANGE), "takes its range"),
        (("backfill", "--resume", "7"), "there is no backfill '7'"),
        (("kill", "backfill-0001", "--node", "push"), "has no nodes"),
    ],
)
def test_bad_usage(bench, arguments, words):
    printed = bench.cli(*arguments)
    assert (printed.code, words in printed.err) == (2, True)


def test_the_same_through_the_api(bench):
    api, path = Api(bench), "/api/workflows/load/backfills"
    first = api.post(path, {"from": "2025-12-01", "to": "2025-12-03", "parallel": 3})["id"]
    bench.advance("1m")
    run = f"/api/runs/load@20251202T090000Z.{first}"
    api.post(f"{run}/kill", {"node": "push"})
    bench.advance("1m")
    assert api.get(f"{path}/preview?from=2025-12-01&to=2025-12-03&missing=true")["total"] == 1
    assert api.get(f"/api/backfills/{first}/resume/preview")["total"] == 1

    bench.redeploy(MENDED)
    assert api.post(f"{run}/rerun", {"latest": True})["nodes"] == ["push"]
    bench.advance("1m")
    assert api.post(f"/api/backfills/{first}/resume")["total"] == 0
