"""A stack of the first release, upgraded and then edited, on ministack with roles enforced.

The tests share one stack, and each goes on from where the last left it. ministack keeps the
mappings of Kafka and Amazon MQ, but reads nothing through them.
"""

import json
import sys
from pathlib import Path

import pytest

from tests.support.bundles import TIDEGATE
from tests.support.emulators import ministack
from tests.support.outside import REPOSITORY, program
from tests.support.processes import eventually, run
from tidegate.backends.aws.objects import S3Bucket
from tidegate.backends.aws.resources import read_outputs

FIRST_RELEASE = "e5369c5"
STACK = "tidegate-shop-dev"
WAIT_S = 300
LOGIN = {"auth": {"secret": "LOGIN"}}
VPC = {"vpc": {"subnets": ["subnet-0a1b2c3d"], "security_groups": ["sg-0a1b2c3d"]}}
SOURCES = {
    "clicks": {"type": "kinesis", "stream": "clicks"},
    "orders": {"type": "kafka", "brokers": ["kafka.test:9092"], "topic": "orders"} | LOGIN | VPC,
    "rabbit": {"type": "rabbitmq", "queue": "q"} | LOGIN,
}


class Deployed:
    def __init__(self, emulator, root):
        self.emulator, self.root = emulator, root
        self.aws = emulator.clients().general
        self.sources = dict(SOURCES)

    def write(self, **changes):
        self.sources |= {name: self.sources.get(name, {}) | each for name, each in changes.items()}
        pipes = {
            name: {"source": each, "to": [{"sink": "lake"}]} for name, each in self.sources.items()
        }
        sink = {"path": "out/", "content": "$.data", "roll": {"window": "1m"}}
        project = {"name": "shop", "pipes": pipes, "sinks": {"lake": sink}}
        (self.root / "tidegate.yaml").write_text(json.dumps(project, indent=2))

    def cli(self, *arguments, code=None):
        """`code` is a folder with another version of the source."""
        environment, command = self.emulator.environment(), [TIDEGATE]
        if code:
            environment["PYTHONPATH"] = f"{code}/functions:{code}/infra"
            command = [sys.executable, "-c", "from tidegate_ops.cli.app import main; main()"]
        command += ["-C", self.root, *arguments, "--stack", "dev", "--json"]
        return json.loads(run(command, env=environment).stdout)

    def resources(self, kind):
        listed = self.aws("cloudformation").describe_stack_resources(StackName=STACK)
        return {
            each["LogicalResourceId"]: each["PhysicalResourceId"]
            for each in listed["StackResources"]
            if each["ResourceType"] == kind
        }

    def mappings(self):
        named = self.resources("AWS::Lambda::EventSourceMapping")
        existing = self.aws("lambda").list_event_source_mappings()["EventSourceMappings"]
        assert {each["UUID"] for each in existing} == set(named.values())
        return named

    def switch(self, mapping, enabled):
        self.aws("lambda").update_event_source_mapping(
            UUID=self.mappings()[mapping], Enabled=enabled
        )

    def state_after_tick(self, mapping):
        self.aws("lambda").invoke(
            FunctionName=self.resources("AWS::Lambda::Function")["TickFunction"]
        )
        return self.aws("lambda").get_event_source_mapping(UUID=self.mappings()[mapping])["State"]

    def put(self, stream, numbers):
        for number in numbers:
            self.aws("kinesis").put_record(StreamName=stream, PartitionKey="k", Data=b"%d" % number)

    def pipe(self, name, **options):
        return self.cli("stats", **options)["pipes"][name]

    def await_landed(self, numbers):
        clients = self.emulator.clients()
        lake = S3Bucket(clients, read_outputs(clients, STACK)["LakeBucket"])

        def landed():
            lines = (line for each in lake.list("out/") for line in lake.get(each.key).splitlines())
            return sorted(json.loads(line)["value"] for line in lines)

        eventually(lambda: len(landed()) >= len(numbers), "object", WAIT_S, pause_s=1)
        assert landed() == list(numbers)


@pytest.fixture(scope="module")
def first_release(scratch):
    archive = ["git", "-C", REPOSITORY, "archive", "-o", scratch / "release.tar", FIRST_RELEASE]
    if run([*archive, "functions", "infra/tidegate_ops"], check=False).returncode:
        pytest.skip("this checkout's history does not reach the first release")
    (scratch / "release").mkdir()
    run(["tar", "-xf", scratch / "release.tar", "-C", scratch / "release"])
    return scratch / "release"


@pytest.fixture(scope="module")
def stack(scratch, first_release):
    with ministack(scratch) as emulator:
        stack = Deployed(emulator, scratch / "shop")
        stack.root.mkdir()
        broker = stack.aws("mq").create_broker(
            BrokerName="main",
            EngineType="RABBITMQ",
            DeploymentMode="SINGLE_INSTANCE",
            HostInstanceType="mq.m5.large",
            PubliclyAccessible=False,
        )
        stack.write(rabbit={"broker": broker["BrokerArn"]})
        login = json.dumps({"username": "u", "password": "p"})
        stack.aws("secretsmanager").create_secret(Name="shop/dev/LOGIN", SecretString=login)
        for name in ("clicks", "taps", "views"):
            stack.aws("kinesis").create_stream(StreamName=name, ShardCount=1)
        stack.cli("deploy", code=first_release)
        yield stack


def test_an_upgrade_keeps_what_is_pending_and_every_mapping(stack, first_release):
    stack.switch("SinkFunctionWakes", False)
    stack.put("clicks", range(10))
    eventually(lambda: stack.pipe("clicks", code=first_release)["received"] == 10, "intake", WAIT_S)
    assert "health" not in stack.pipe("clicks", code=first_release)
    before = stack.mappings()
    assert stack.pipe("clicks")["received"] == 10
    with pytest.raises(AssertionError, match="run `tidegate deploy --stack dev` first"):
        stack.cli("erase", "lake", "--where", "value = 3", "--yes")

    stack.cli("deploy")
    after = stack.mappings()
    assert after.pop("RepairFunctionWakes")
    assert after == before
    assert stack.pipe("clicks")["targets"][0]["pending"] == 10
    stack.switch("SinkFunctionWakes", True)
    stack.put("clicks", range(10, 20))
    stack.await_landed(range(20))


def test_a_new_mapping_starts_at_a_time_that_no_later_deployment_moves(stack):
    stack.write(views={"type": "kinesis", "stream": "views"})
    stack.cli("deploy")
    before = stack.mappings()
    views = stack.aws("lambda").get_event_source_mapping(UUID=before["ViewsMapping"])
    assert views["StartingPosition"] == "AT_TIMESTAMP"

    stack.cli("synth")
    environment = stack.emulator.environment() | {"TIDEGATE": str(Path(TIDEGATE))}
    for command in ("build", "deploy"):
        run([program("sam"), command], cwd=stack.root, env=environment)
    assert stack.mappings() == before
    stack.cli("deploy")
    assert stack.mappings() == before


def test_the_tick_may_watch_the_mappings_and_pause_amazon_mq_s(stack):
    stack.switch("ClicksMapping", False)
    stack.cli("disable", "rabbit")
    assert stack.state_after_tick("RabbitMapping") == "Disabled"
    health = stack.pipe("clicks")["health"]
    assert (health["state"], "disabled" in health["last_error"]) == ("failing", True)

    stack.switch("ClicksMapping", True)
    stack.cli("enable", "rabbit")
    assert stack.state_after_tick("RabbitMapping") == "Enabled"
    assert stack.pipe("clicks")["health"]["state"] == "ok"


def test_edited_sources_replace_their_mappings_and_take_effect(stack):
    before = stack.mappings()
    stack.write(
        clicks={"stream": "taps"},
        orders={"topic": "sales", "group": "sales"},
        rabbit={"batch": {"count": 5}},
    )
    [warning] = stack.cli("deploy")["warnings"]
    assert "resume clicks --new-epoch" in warning
    after = stack.mappings()
    assert len(after) == len(before)
    assert set(before) - set(after) == {"ClicksMapping", "OrdersMapping", "RabbitMapping"}

    stack.put("clicks", [99])
    stack.put("taps", range(20, 30))
    eventually(lambda: stack.pipe("clicks")["state"] == "blocked", "block", WAIT_S)
    stack.cli("resume", "clicks", "--new-epoch")
    stack.await_landed(range(30))
    stack.state_after_tick("ViewsMapping")
    assert {each["health"]["state"] for each in stack.cli("stats")["pipes"].values()} == {"ok"}
