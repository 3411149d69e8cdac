"""`destroy` on moto's stores. CloudFormation is a small fake, since moto's retains nothing."""

import io
import shlex
from datetime import UTC, datetime

import pytest
from botocore.exceptions import ClientError

from tests.support.bench import run_cli
from tests.support.doctor import answer_with, refuse
from tests.support.flows import KAFKA, numbered, send_kafka
from tests.support.templated import publish_outputs
from tidegate.backends.aws.clients import Clients
from tidegate.errors import TidegateError
from tidegate.operations import deployed
from tidegate.operations.pipes import set_enabled, stats
from tidegate.operations.rewrites import start_replay
from tidegate_ops.deploy.destroy import Store, destroy, plan_destroy, removal_command
from tidegate_ops.deploy.existence import exists
from tidegate_ops.project_file import load_project

SHOP = f"""
    name: shop
    runtime: {{env: {{KEY: {{secret: KEY}}, UNSET: {{secret: UNSET}}}}}}
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}]}}
      q: {{source: {{type: sqs}}, to: [{{sink: s}}]}}
    sinks:
      s: {{bucket: theirs, path: out/}}
"""


class Formation:
    """A stack with no outputs, as one that has failed."""

    def __init__(self, bench):
        self.bench, self.clients = bench, bench.clients
        self.status, self.after, self.project = "DELETE_FAILED", "DELETE_COMPLETE", "shop"
        self.while_deleting = lambda: None
        self.queue = self.clients.store("sqs").create_queue(QueueName="q")["QueueUrl"]
        for name in ("KEY", "OTHER"):
            secrets = self.clients.general("secretsmanager")
            secrets.create_secret(Name=f"shop/test/{name}", SecretString="x")
        own = bench.resources
        summaries = [
            {"LogicalResourceId": name, "ResourceType": f"AWS::{kind}", "PhysicalResourceId": real}
            | {"ResourceStatus": "DELETE_SKIPPED"}
            for name, kind, real in [
                ("StateTable", "DynamoDB::Table", own.table),
                ("LakeBucket", "S3::Bucket", own.lake_bucket),
                ("StateBucket", "S3::Bucket", own.state_bucket),
                ("QSourceQueue", "SQS::Queue", self.queue),
                ("SinkQueue", "SQS::Queue", own.queue_urls["sink"]),
                ("Imported", "S3::Bucket", "theirs"),
            ]
        ]
        failure = {"LogicalResourceId": "Role", "ResourceStatus": "DELETE_FAILED"}
        events = [failure | {"ResourceStatusReason": "it is in use"}]
        client = self.clients.general("cloudformation")
        answer_with(client, "DescribeStacks", self._describe)
        answer_with(client, "DescribeStackEvents", lambda _: {"StackEvents": events})
        answer_with(client, "ListStackResources", lambda _: {"StackResourceSummaries": summaries})
        answer_with(client, "DeleteStack", self._delete)

    def _describe(self, _):
        stack = {"StackId": "id", "StackName": "tidegate-shop-test", "StackStatus": self.status}
        description = f"Tidegate project {self.project}, stack test"
        return {"Stacks": [stack | {"CreationTime": datetime.now(UTC), "Description": description}]}

    def _delete(self, _):
        self.while_deleting()
        self.status = self.after
        return {}

    def plan(self, *discard):
        root = self.bench.root
        return plan_destroy(self.clients, root, load_project(root), "test", discard)

    def destroy(self, plan=None, delete_data=True):
        return destroy(self.clients, plan or self.plan(), delete_data=delete_data, pause=int)

    def send(self):
        self.clients.store("sqs").send_message(QueueUrl=self.queue, MessageBody="1")

    def states(self):
        return [pipe["state"] for pipe in stats(self.bench.rt)["pipes"].values()]


@pytest.fixture
def stack(aws_project):
    bench = aws_project(SHOP)
    deployed.reconcile(bench.rt)
    return Formation(bench)


def test_a_failed_stack_s_data_counts_as_its_own_project_names_it(stack):
    send_kafka(stack.bench, numbered(0, 3))
    stack.bench.write({"tidegate.yaml": "name: shop"})
    with pytest.raises(TidegateError, match=r"(?s)holds 3 pending.*pipe:p --discard sink:s$"):
        stack.plan()
    outcome = stack.destroy(stack.plan("pipe:p", "sink:s"), delete_data=False)
    assert (list(outcome.discarded), outcome.deleted) == (["pipe:p", "sink:s"], [])
    assert [each.kind for each in outcome.kept] == ["table", "bucket", "bucket", "queue", "secret"]
    assert all(exists(stack.clients, *each) for each in outcome.kept)


def test_a_repair_under_way_stops_it_and_the_archive_is_named(stack):
    assert stack.plan().archive is None
    bench = stack.bench
    bench.redeploy(SHOP.replace("p: {", "p: {archive: 1d, ").replace("out/", "'{yyyy}{MM}{dd}/'"))
    deployed.reconcile(bench.rt)
    send_kafka(bench, numbered(0, 3))
    repair = start_replay(bench.rt, "s", 0, 0)["id"]
    with pytest.raises(TidegateError, match=f"repair holds the unfinished {repair}, of s"):
        stack.plan("pipe:p", "sink:s")
    plan = stack.plan("pipe:p", "sink:s", "repair")
    assert plan.archive == f"s3://{bench.resources.state_bucket}/archive/"


def test_what_comes_in_after_the_check_stops_the_deletion(stack):
    set_enabled(stack.bench.rt, "q", False)
    plan = stack.plan()
    send_kafka(stack.bench, numbered(0, 1))
    with pytest.raises(TidegateError, match="sink:s holds 1 pending"):
        stack.destroy(plan)
    assert (stack.status, stack.states()) == ("DELETE_FAILED", ["enabled", "disabled"])


def test_what_comes_in_during_the_deletion_keeps_all_data(stack):
    def meanwhile():
        assert stack.states() == ["disabled", "disabled"]
        stack.send()

    stack.while_deleting = meanwhile
    outcome = stack.destroy()
    assert (list(outcome.late), outcome.deleted) == (["pipe:q/source-queue"], [])
    assert (len(outcome.kept), len(outcome.errors)) == (5, 1)


def test_a_deletion_that_is_refused_or_fails_deletes_no_data(stack):
    def protected():
        raise ClientError({"Error": {"Message": "TerminationProtection"}}, "DeleteStack")

    stack.while_deleting = protected
    with pytest.raises(TidegateError, match="TerminationProtection"):
        stack.destroy()
    assert stack.states() == ["enabled", "enabled"]
    stack.while_deleting = lambda: None
    for stack.after, says in [("DELETE_FAILED", "it is in use"), ("DELETE_IN_PROGRESS", "still")]:
        with pytest.raises(TidegateError, match=says):
            stack.destroy()
    assert len(stack.plan().stores) == 5


def test_delete_data_takes_versions_and_uploads_and_only_what_is_ours(stack):
    s3, lake = stack.clients.general("s3"), stack.bench.resources.lake_bucket
    s3.put_bucket_versioning(Bucket=lake, VersioningConfiguration={"Status": "Enabled"})
    s3.put_object(Bucket=lake, Key="a <b> é", Body=b"1")
    s3.delete_object(Bucket=lake, Key="a <b> é")
    s3.create_multipart_upload(Bucket=lake, Key="b")
    refuse(stack.clients.general("dynamodb"), "DeleteTable")
    outcome = stack.destroy()
    assert ([each.kind for each in outcome.kept], len(outcome.errors)) == (["table"], 1)
    assert [each["Name"] for each in s3.list_buckets()["Buckets"]] == ["theirs"]
    assert not any(exists(stack.clients, *each) for each in outcome.deleted)
    assert exists(stack.clients, "secret", "shop/test/OTHER")


def test_a_rolled_back_stack_may_have_no_stores_left(stack):
    stack.destroy()
    stack.status = "ROLLBACK_COMPLETE"
    outcome = stack.destroy()
    assert (stack.status, outcome.kept, outcome.deleted) == ("DELETE_COMPLETE", [], [])


def test_another_project_s_stack_and_a_busy_one_are_left_alone(stack):
    stack.status = "UPDATE_IN_PROGRESS"
    with pytest.raises(TidegateError, match="try again when"):
        stack.plan()
    stack.project = "shop-2"
    with pytest.raises(TidegateError, match="not a stack of project shop"):
        stack.plan()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_it_asks_for_the_name(aws_project, monkeypatch):
    bench = aws_project(SHOP)
    publish_outputs(bench)

    def answer(stdin):
        monkeypatch.setattr("sys.stdin", stdin)
        return run_cli("-C", bench.root, "destroy", "--stack", "test")

    for stdin in (io.StringIO("test\n"), Terminal("y\n"), Terminal("")):
        refused = answer(stdin)
        assert (refused.code, "nothing was deleted" in refused.err) == (1, True)
    assert answer(Terminal("test\n")).out == "Deleted tidegate-shop-test\n"
    assert "there is no stack" in answer(Terminal("test\n")).err


def test_commands_are_quoted_for_a_shell():
    clients = Clients(region="eu-west-1", profile="o'neil $(prod)")
    assert shlex.split(removal_command(clients, Store("secret", "a b;c"))) == [
        *("aws", "secretsmanager", "delete-secret", "--secret-id", "a b;c"),
        *("--region", "eu-west-1", "--profile", "o'neil $(prod)"),
    ]
