"""Iceberg tables on ministack's Glue, with each function's role enforced. pyiceberg is the judge.

The tests share one stack, and each goes on from where the last left it.
"""

import json
from dataclasses import replace

import pytest
from pyiceberg.catalog.glue import GlueCatalog

from tests.support.bundles import TIDEGATE
from tests.support.emulators import ministack
from tests.support.processes import eventually, run
from tidegate.backends.aws.resources import Resources
from tidegate.backends.clocks import ManualClock
from tidegate.errors import UnavailableError
from tidegate.handlers.bootstrap import runtime_on
from tidegate.tables.schedule import Schedule
from tidegate.tables.table import load_own
from tidegate.tables.upkeep import Upkeep
from tidegate.times import DAY_MS
from tidegate_ops.project_file import load_project

PROJECT = """
name: mart
retention: {snapshots: 1s}
pipes:
  p: {source: {type: sqs, batch: {interval: 0s}}, to: [{sink: log}, {sink: stock}]}
sinks:
  log: {table: log, content: $.data.messageBody, roll: &roll {size: 1MB, window: 1m}}
  stock:
    table: erp.stock
    bucket: users-bucket
    content: $.data.messageBody
    key: [id]
    version: $.data.messageBody.v
    delete_when: {data: {messageBody: {gone: [true]}}}
    roll: *roll
workflows:
  count:
    nodes:
      total:
        read: {stock: {table: erp.stock}, log: {table: log}}
        sql: select (select count(*) from log) as changes, sum(n)::bigint as n from stock
        write: {table: totals}
"""
OWN = "tidegate_mart_dev"
STACK = "tidegate-mart-dev"
WAIT_S = 240


class Mart:
    def __init__(self, emulator, root):
        self.emulator, self.root = emulator, root
        self.clients = emulator.clients()
        self.aws = self.clients.general
        keys = {"s3.access-key-id": "test", "s3.secret-access-key": "test"}
        s3 = {"s3.endpoint": emulator.url, "s3.region": "us-east-1", **keys}
        self.catalog = GlueCatalog("judge", client=self.aws("glue"), **s3)

    def cli(self, *arguments):
        command = [TIDEGATE, "-C", self.root, *arguments, "--stack", "dev", "--json"]
        return json.loads(run(command, env=self.emulator.environment()).stdout)

    def send(self, *changes):
        """Returns once both tables have them. The last two fill a roll, to spare its minute."""
        for number, change in enumerate(changes):
            body = json.dumps(change | {"pad": "x" * 600_000 * (number >= len(changes) - 2)})
            self.aws("sqs").send_message(QueueUrl=self.outputs["PSourceQueueUrl"], MessageBody=body)
        self.sent += len(changes)

        def is_delivered():
            targets = self.cli("stats")["pipes"]["p"]["targets"]
            return [each["delivered"] for each in targets] == [self.sent] * 2

        eventually(is_delivered, "commit to both tables", WAIT_S, pause_s=3)

    def rows(self, table, *columns):
        found = self.catalog.load_table(table).scan().to_arrow().to_pylist()
        return sorted(tuple(row[name] for name in columns) for row in found)

    def clients_of(self, function):
        """With that function's role, which is first made to trust this account."""
        formation, iam = self.aws("cloudformation"), self.aws("iam")
        made = formation.describe_stack_resource(
            StackName=STACK, LogicalResourceId=f"{function}Role"
        )
        role = iam.get_role(RoleName=made["StackResourceDetail"]["PhysicalResourceId"])["Role"]
        trust, account = role["AssumeRolePolicyDocument"], role["Arn"].partition(":role/")[0]
        trust["Statement"][0]["Principal"]["AWS"] = f"{account}:root"
        iam.update_assume_role_policy(RoleName=role["RoleName"], PolicyDocument=json.dumps(trust))
        keys = self.aws("sts").assume_role(RoleArn=role["Arn"], RoleSessionName="test")[
            "Credentials"
        ]
        clients = self.emulator.clients()
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        clients.session.set_credentials(*(keys[name] for name in names))
        return clients


@pytest.fixture(scope="module")
def mart(scratch):
    with ministack(scratch) as emulator:
        root = scratch / "mart"
        root.mkdir()
        (root / "tidegate.yaml").write_text(PROJECT)
        mart = Mart(emulator, root)
        mart.aws("s3").create_bucket(Bucket="users-bucket")
        mart.aws("s3").put_object(Bucket="users-bucket", Key="precious", Body=b"1")
        mart.aws("glue").create_database(DatabaseInput={"Name": "erp"})
        mart.outputs, mart.sent = mart.cli("deploy")["outputs"], 0
        yield mart


def test_an_appended_and_a_keyed_table(mart):
    assert mart.outputs["Database"] == OWN
    mart.send(*({"id": n, "v": 2, "n": 10} for n in (1, 2, 3)))
    mart.send({"id": 2, "v": 3, "gone": True}, {"id": 1, "v": 3, "n": 7}, {"id": 3, "v": 1, "n": 0})
    assert mart.rows(f"{OWN}.log", "id", "v") == [(1, 2), (1, 3), (2, 2), (2, 3), (3, 1), (3, 2)]
    assert mart.rows("erp.stock", "id", "n") == [(1, 7), (3, 10)]


def test_a_node_reads_both_and_writes_a_third(mart):
    assert mart.cli("run", "count")["nodes"]["total"]["output"] == {"table": "totals", "rows": 1}
    assert mart.rows(f"{OWN}.totals", "changes", "n") == [(6, 17)]


def test_commands_and_the_api_read_them(mart):
    listed = mart.cli("tables")
    assert [(each["name"], each["rows"]) for each in listed] == [
        ("erp.stock", 2),
        ("log", 6),
        ("totals", 1),
    ]
    assert mart.cli("query", "select max(n) as n from stock") == [{"n": 10}]
    assert mart.emulator.call_api(mart.outputs["ApiUrl"], "GET", "/tables") == listed


def test_the_sink_function_s_role_may_sweep_the_tables_and_delete_nothing_else(mart):
    """Only files that are a day old are swept, so upkeep runs here, on a clock that is ahead."""
    project, resources = load_project(mart.root), Resources.from_outputs(mart.outputs)
    rt = runtime_on(mart.clients_of("SinkFunction"), resources, project, mart.root)
    rt = replace(rt, clock=ManualClock(rt.now_ms() + 2 * DAY_MS)).lasting()
    for name in project.tables:
        table = load_own(rt, name)
        bucket, prefix = table.home
        bucket.put(f"{prefix}data/stray.parquet", b"")
        before = {each.key for each in bucket.list(prefix)}
        list(Upkeep(table, Schedule(sweep_ms=1), 1024**3, fence=lambda: None).steps())
        assert f"{prefix}data/stray.parquet" in before - {each.key for each in bucket.list(prefix)}
    assert mart.rows("erp.stock", "id", "n") == [(1, 7), (3, 10)]
    assert len(mart.rows(f"{OWN}.log", "id")) == 6
    with pytest.raises(UnavailableError, match="AccessDenied"):
        rt.objects.bucket("users-bucket").delete(["precious"])


def test_a_new_stack_takes_up_the_kept_database_but_not_its_tables(mart):
    def in_glue(stores):
        return [each["name"] for each in stores if each["kind"] in ("database", "glue-table")]

    own = [f"{OWN}.log", f"{OWN}.totals", OWN]
    assert in_glue(mart.cli("destroy", "--yes")["kept"]) == [*own, "erp.stock"]
    findings = mart.cli("deploy")["checks"]["findings"]
    assert ["made by another stack" in each["problem"] for each in findings] == [True] * 3
    assert in_glue(mart.cli("destroy", "--yes", "--delete-data")["deleted"]) == own
    assert mart.catalog.list_namespaces() == [("erp",)]
    assert mart.rows("erp.stock", "id", "n") == [(1, 7), (3, 10)]
