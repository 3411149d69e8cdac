import json
from dataclasses import replace

import pytest

from tidegate.backends.aws.services import AwsServices
from tidegate.errors import UnavailableError


def test_a_secret_is_read_once_from_its_stack_s_path(bench):
    services = AwsServices(bench.clients, "shop", bench.resources)
    with pytest.raises(UnavailableError, match="store it in Secrets Manager as shop/test/KEY"):
        services.secret("KEY")
    manager = services.client("secretsmanager")
    manager.create_secret(Name="shop/test/KEY", SecretString="hunter2")
    assert services.secret("KEY") == "hunter2"
    manager.delete_secret(SecretId="shop/test/KEY", ForceDeleteWithoutRecovery=True)
    assert services.secret("KEY") == "hunter2"


def test_an_alert_reaches_the_topic_and_never_raises(bench):
    sns, sqs = bench.clients.general("sns"), bench.clients.general("sqs")
    topic = sns.create_topic(Name="alerts")["TopicArn"]
    url = sqs.create_queue(QueueName="inbox")["QueueUrl"]
    sns.subscribe(
        TopicArn=topic, Protocol="sqs", Endpoint="arn:aws:sqs:us-east-1:123456789012:inbox"
    )
    services = AwsServices(bench.clients, "shop", replace(bench.resources, alerts_topic=topic))
    services.alert("Run\nfailed " + "x" * 200, "the reason")
    [message] = sqs.receive_message(QueueUrl=url)["Messages"]
    sent = json.loads(message["Body"])
    assert sent["Subject"] == ("[shop/test] Run failed " + "x" * 200)[:99]
    assert sent["Message"].endswith("\n\nthe reason")
    sns.delete_topic(TopicArn=topic)
    services.alert("Run failed", "nobody hears this")


def test_a_pipe_s_queue_is_found_in_the_stack_s_outputs(bench):
    services = AwsServices(bench.clients, "shop", bench.resources)
    with pytest.raises(UnavailableError, match="no queue for pipe eu-returns"):
        services.queue_url("eu-returns")
    template = {"Resources": {}, "Outputs": {"EuReturnsSourceQueueUrl": {"Value": "the-url"}}}
    services.client("cloudformation").create_stack(
        StackName=bench.resources.cloudformation_stack, TemplateBody=json.dumps(template)
    )
    assert services.queue_url("eu-returns") == "the-url"
