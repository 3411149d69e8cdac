"""Which store a function runs on."""

import json
import os
import tempfile
from types import SimpleNamespace

import pytest

from tests.support.doctor import answer_with
from tests.support.templated import publish_outputs, stack_variables
from tidegate.errors import TidegateError, UnavailableError
from tidegate.handlers import consumer, pushed, sink, tick
from tidegate.handlers.bootstrap import (
    EXPORTS_SECRETS,
    PROJECT_JSON,
    base_runtime,
    lambda_runtime,
    require_created,
)
from tidegate.operations import deployed

CONTEXT = SimpleNamespace(
    function_name="f", aws_request_id="1", get_remaining_time_in_millis=lambda: 60_000
)
UNDER_SAM_LOCAL = {
    "AWS_SAM_LOCAL": "true",
    "TIDEGATE_TABLE": "StateTable",
    "TIDEGATE_CLOUDFORMATION_STACK": "local",
}


@pytest.fixture
def bench(aws_project, tmp_path, monkeypatch):
    bench = aws_project("name: shop\nruntime: {env: {TOKEN: {secret: KEY}}}")
    (tmp_path / PROJECT_JSON).write_text(json.dumps(bench.rt.project.stored()))
    monkeypatch.setattr(os, "environ", os.environ | {"LAMBDA_TASK_ROOT": str(tmp_path)})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    base_runtime.cache_clear()
    yield bench
    base_runtime.cache_clear()


@pytest.mark.parametrize("also", [{}, {"AWS_SAM_LOCAL": "true"}])
def test_a_function_runs_on_the_resources_that_its_variables_name(bench, capsys, also):
    os.environ.update(stack_variables(bench.resources) | also)
    tick.handler({}, CONTEXT)
    assert deployed.read_project(bench.rt.objects) == bench.rt.project
    metrics = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (metrics["stack"], metrics["Ticks"]) == ("shop/test", [1])


def test_nothing_is_stored_until_the_first_deployment_has_succeeded(bench):
    os.environ.update(stack_variables(bench.resources))
    stack = {"StackStatus": "CREATE_IN_PROGRESS"}
    client = base_runtime().services.client("cloudformation")
    answer_with(client, "DescribeStacks", lambda _: {"Stacks": [stack]})
    require_created.cache_clear()
    tick.handler({}, CONTEXT)
    assert list(bench.rt.objects.state.list("")) == []
    for handler in (consumer.handler, pushed.handler):
        with pytest.raises(UnavailableError, match="still being created"):
            handler({"Records": []}, CONTEXT)
    stack["StackStatus"] = "CREATE_COMPLETE"
    require_created()
    tick.handler({}, CONTEXT)
    assert deployed.read_project(bench.rt.objects) == bench.rt.project


def test_only_the_tasks_that_failed_come_back(bench):
    os.environ.update(stack_variables(bench.resources))
    bodies = {"good": (1, "sink"), "newer format": (9, "sink"), "newer kind": (1, "unheard of")}
    records = [
        {"messageId": name, "body": json.dumps({"format": form, "wake": [kind, "s"], "hops": 1})}
        for name, (form, kind) in bodies.items()
    ]
    failures = sink.handler({"Records": records}, CONTEXT)["batchItemFailures"]
    assert [each["itemIdentifier"] for each in failures] == ["newer format", "newer kind"]


def test_a_deployed_function_never_falls_back(bench):
    os.environ.update(stack_variables(bench.resources) | {"TIDEGATE_TABLE": ""})
    with pytest.raises(TidegateError, match="TIDEGATE_TABLE is not set"):
        tick.handler({}, CONTEXT)


def test_sam_local_uses_a_scratch_store_unless_it_is_pointed_at_a_stack(bench):
    os.environ.update(UNDER_SAM_LOCAL)
    assert (base_runtime().stack, base_runtime().live) == ("local", False)
    base_runtime.cache_clear()
    os.environ["TIDEGATE_CLOUDFORMATION_STACK"] = "tidegate-shop-test"
    with pytest.raises(TidegateError, match="no stack named tidegate-shop-test"):
        base_runtime()
    publish_outputs(bench)
    assert base_runtime().objects.state.locate("") == f"s3://{bench.resources.state_bucket}/"


def test_sam_local_can_be_pointed_at_an_emulator(bench):
    os.environ.update(UNDER_SAM_LOCAL | stack_variables(bench.resources))
    os.environ["TIDEGATE_ENDPOINT_URL"] = "http://127.0.0.1:5000"
    assert base_runtime().services.client("s3").meta.endpoint_url == "http://127.0.0.1:5000"


def test_secret_variables_are_read_at_run_time(bench):
    bench.clients.general("secretsmanager").create_secret(Name="shop/test/KEY", SecretString="s3")
    os.environ.update(stack_variables(bench.resources) | {EXPORTS_SECRETS: "true"})
    with lambda_runtime(CONTEXT):
        assert os.environ["TOKEN"] == "s3"
