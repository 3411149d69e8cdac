"""The example on ministack, with each function's role enforced.

The tests share one stack, and each goes on from where the last left it.
"""

import gzip
import json
import shutil
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from ruamel.yaml import YAML

from tests.support.bundles import TIDEGATE, copy_example
from tests.support.emulators import ministack
from tests.support.outside import REPOSITORY, program
from tests.support.processes import eventually, run
from tests.support.root_files import EXAMPLE
from tidegate.backends.aws.objects import S3Bucket
from tidegate.backends.aws.resources import read_outputs
from tidegate_ops.deploy.bundle import BUILD_FOLDER

DEPTH = 20
WAIT_S = 300
# The day of the last 02:00, when the revenue workflow is scheduled.
TODAY = datetime.now(ZoneInfo("America/New_York")) - timedelta(hours=3)
YESTERDAY = TODAY.replace(hour=12) - timedelta(days=1)

TRESPASS = """

def trespass(ctx):
    import os, boto3

    boto3.client("s3").put_object(Bucket=os.environ["TIDEGATE_LAKE_BUCKET"], Key="x", Body=b"")
"""


class Deployed:
    def __init__(self, emulator, root):
        self.emulator, self.root = emulator, root
        self.clients = emulator.clients()
        self.outputs = read_outputs(self.clients, "tidegate-shop-dev")
        self.lake = S3Bucket(self.clients, self.outputs["LakeBucket"])

    def cli(self, *arguments, check=True):
        command = [TIDEGATE, "-C", self.root, *arguments, "--stack", "dev", "--json"]
        done = run(command, env=self.emulator.environment(), check=check)
        return json.loads(done.stdout) if check else done

    def edit(self, change):
        path = self.root / "tidegate.yaml"
        project = json.loads(json.dumps(YAML(typ="safe").load(path)))
        change(project)
        path.write_text(json.dumps(project, indent=2))

    def post_order(self, name, amount):
        order = {"order_id": name, "amount": amount, "status": "paid", "email": "a@example.com"}
        body = json.dumps(order | {"placed_at": YESTERDAY.isoformat()}).encode()
        url = self.emulator.gateway(self.outputs["CheckoutWebhookUrl"])
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as reply:
            assert reply.status == 202

    def call_api(self, method, path, body=None):
        return self.emulator.call_api(self.outputs["ApiUrl"], method, path, body)

    def send_return(self, name):
        url, body = self.outputs["ReturnsSourceQueueUrl"], json.dumps({"order_id": name})
        self.clients.general("sqs").send_message(QueueUrl=url, MessageBody=body)

    def order_ids(self, prefix):
        objects = (gzip.decompress(self.lake.get(each.key)) for each in self.lake.list(prefix))
        return sorted(
            json.loads(line)["order_id"] for data in objects for line in data.splitlines()
        )

    def await_objects(self, prefix, ids):
        eventually(lambda: len(self.order_ids(prefix)) >= len(ids), prefix, WAIT_S, pause_s=1)
        assert self.order_ids(prefix) == ids

    def await_run(self, workflow, status):
        def look():
            return [each for each in self.cli("runs", workflow) if each["status"] == status]

        [found] = eventually(look, f"{status} run of {workflow}", WAIT_S, pause_s=2)
        return self.cli("show", found["id"])


@pytest.fixture(scope="module")
def stack(scratch):
    """Deployed by plain SAM from the repository's root."""
    with ministack(scratch) as emulator:
        options = {"cwd": REPOSITORY, "env": emulator.environment()}
        built = scratch / "build"
        run([program("sam"), "build", "--build-dir", built], **options)
        shutil.rmtree(EXAMPLE / BUILD_FOLDER)
        settings = ["--config-file", REPOSITORY / "samconfig.toml"]
        run([program("sam"), "deploy", "-t", built / "template.yaml", *settings], **options)
        yield Deployed(emulator, copy_example(scratch / "shop"))


def test_a_webhook_and_a_message_end_as_objects_and_a_run(stack):
    stack.post_order("A", 2000.25)
    stack.send_return("A")
    assert stack.await_run("review", "succeeded")["nodes"]["notify"]["output"] == {
        "reviewed": ["A"]
    }
    stack.await_objects("returns/", ["A"])
    stack.await_objects(f"orders/{YESTERDAY:%Y/%m/%d/%H}/", ["A"])


def test_the_api_answers_only_signed_requests(stack):
    assert stack.call_api("GET", "/stats")["pipes"]["checkout"]["received"] == 1
    started = stack.call_api("POST", "/workflows/review/runs", {"input": []})
    assert stack.cli("show", started["id"])["kind"] == "manual"
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(
            stack.emulator.gateway(stack.outputs["ApiUrl"] + "/stats"), timeout=60
        )


def add_deep_workflow(project):
    names = ["gate", *(f"n{number}" for number in range(DEPTH))]
    nodes = {name: {"shell": "echo old", "after": [parent]} for parent, name in pairwise(names)}
    project["workflows"] |= {
        "deep": {"nodes": {"gate": {"wait_for": {"object": "gate"}}, **nodes}},
        "trespass": {"on_failure": "tell", "nodes": {"write": {"python": "jobs:trespass"}}},
        "tell": {"referenceable": True, "nodes": {"done": {"virtual": True}}},
    }
    project["pipes"]["returns"]["to"].append({"workflow": "deep"})
    project["sinks"]["returned"]["roll"] = {"window": "2m"}


def change_what_is_in_flight(project):
    project["workflows"]["deep"] = {"nodes": {"only": {"shell": "echo new"}}}
    project["sinks"]["returned"] |= {"path": "moved/", "roll": {"window": "1m"}}
    project["pipes"]["returns"]["to"].pop()


def test_a_deployment_loses_nothing_that_is_staged_or_running(stack):
    with (stack.root / "jobs.py").open("a") as code:
        code.write(TRESPASS)
    stack.edit(add_deep_workflow)
    assert "workflow:deep" in stack.cli("deploy")["added"]
    stack.post_order("B", 10.5)
    stack.send_return("B")
    stack.await_run("deep", "running")

    stack.edit(change_what_is_in_flight)
    assert stack.cli("stats")["pipes"]["returns"]["targets"][0]["pending"] == 1
    assert stack.cli("deploy")["outputs"] == stack.outputs

    stack.edit(lambda project: project["workflows"].pop("deep"))
    refused = stack.cli("deploy", check=False)
    assert (refused.returncode, "add --discard workflow:deep" in refused.stderr) == (1, True)
    rehearsal = stack.cli("deploy", "--dry-run", "--discard", "workflow:deep")
    assert list(rehearsal["discarded"]) == ["workflow:deep"]

    stack.send_return("C")
    stack.lake.put("gate", b"")
    nodes = stack.await_run("deep", "succeeded")["nodes"]
    assert [nodes[f"n{number}"]["output"] for number in range(DEPTH)] == ["old"] * DEPTH
    stack.await_objects("returns/", ["A", "B"])
    stack.await_objects("moved/", ["C"])
    stack.await_objects("orders/", ["A", "B"])


def test_a_run_takes_the_graph_of_the_later_deployment(stack):
    run_id = stack.await_run("deep", "succeeded")["id"]
    assert stack.call_api("POST", f"/runs/{run_id}/rerun", {"latest": True})["nodes"] == ["only"]
    nodes = stack.await_run("deep", "succeeded")["nodes"]
    assert {name: node["output"] for name, node in nodes.items()} == {"only": "new"}


def test_the_sql_workflow_sums_the_sealed_day(stack):
    def is_sealed():
        manifests = stack.lake.list(f"_manifests/lake/{YESTERDAY.astimezone(UTC):%Y%m%dT%H}")
        return [json.loads(stack.lake.get(each.key))["records"] for each in manifests] == [2]

    eventually(is_sealed, "manifest with both orders", WAIT_S)
    day = f"{TODAY:%Y-%m-%d}"
    ran = stack.cli("backfill", "revenue", "--from", day, "--to", day)
    nodes = stack.cli("show", ran[0]["id"])["nodes"]
    assert nodes["total"]["output"] == [{"orders": 2, "revenue": 2010.75}]
    assert list(stack.lake.list(f"revenue/day={YESTERDAY:%Y-%m-%d}/"))
    assert stack.cli("backfill", "--resume", ran[0]["id"].rpartition(".")[2]) == []


def test_roles_are_really_enforced(stack):
    failed = json.loads(stack.cli("run", "trespass", check=False).stdout)
    assert "AccessDenied" in json.dumps(stack.cli("logs", failed["id"], "write"))
    assert stack.await_run("tell", "succeeded")["input"]["run"] == failed["id"]
