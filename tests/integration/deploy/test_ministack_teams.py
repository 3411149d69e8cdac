"""A project of 50 included files and 500 workflows on ministack, with each role enforced."""

import json

from tests.benchmarks.jobs.teams import write_project
from tests.support.bundles import TIDEGATE
from tests.support.emulators import ministack
from tests.support.processes import eventually, run
from tidegate.backends.aws.objects import S3Bucket
from tidegate.backends.aws.resources import read_outputs
from tidegate_ops.deploy.bundle import BUILD_FOLDER

LAST = """
workflows:
  zz_last:
    schedule: "0 0 1 1 *"
    start: 2020-01-01
    end: 2020-01-01
    nodes:
      total: {sql: select 42 as n, write: marts/last/}
      tell: {after: [total], subflow: announce, params: {message: "${var.env}"}}
"""
WAIT_S = 300


def test_it_deploys_and_runs_an_included_workflow_on_its_schedule(scratch):
    root = write_project(scratch / "estate", 50)
    (root / "teams/last.yaml").write_text(LAST)
    # The first tick sends a task for each schedule, and ministack would start a process for each.
    with ministack(scratch, LAMBDA_ACCOUNT_CONCURRENCY="16") as emulator:
        command = [TIDEGATE, "-C", root, "deploy", "--stack", "prod"]
        run(command, env=emulator.environment())
        assert not (root / BUILD_FOLDER / "bundle/code/teams").exists()
        clients = emulator.clients()
        outputs = read_outputs(clients, "tidegate-estate-prod")
        aws = clients.general("lambda")
        functions = aws.list_functions()["Functions"]
        names = [each["FunctionName"] for each in functions]
        step, tick = (next(n for n in names if part in n) for part in ("-Step", "-Tick"))
        aws.put_function_concurrency(FunctionName=step, ReservedConcurrentExecutions=3)
        assert all(len(json.dumps(each["Environment"])) < 4096 for each in functions)
        assert "FunctionError" not in aws.invoke(FunctionName=tick)

        def get(path):
            return emulator.call_api(outputs["ApiUrl"], "GET", path)

        def ended():
            runs = get("/workflows/zz_last/runs")["items"]
            return [each for each in runs if each["status"] in ("succeeded", "failed")]

        [found] = eventually(ended, "run of zz_last", WAIT_S, pause_s=1)
        shown = get(f"/runs/{found['id']}")
        assert (shown["kind"], shown["status"]) == ("scheduled", "succeeded"), shown
        assert "prod: prod" in json.dumps(shown["nodes"]["tell"]["output"])
        assert list(S3Bucket(clients, outputs["LakeBucket"]).list("marts/last/"))
        last_page = get("/overview?cursor=workflow:team48_report9")["items"]
        assert len(last_page) == 11
        assert all(part["next_time"] for part in last_page[:-1])
        assert len(get("/stats")["pipes"]) == 50
