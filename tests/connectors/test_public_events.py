"""The sample events that Powertools and the SAM CLI publish."""

import pytest

from tests.connectors.support import counts, landed, one_pipe
from tests.support.outside import shared

FOLDER = shared("data/lambda-events")


def holds(actual, expected):
    """Whether `actual` has all that `expected` has."""
    if isinstance(expected, dict):
        return all(holds(actual[name], value) for name, value in expected.items())
    return actual == expected


def data(**fields):
    return {"data": fields}


KAFKA = {
    "id": "mytopic-0-15",
    "time": "2018-12-17T22:10:50.987Z",
    **data(key="recordKey", value={"key": "value"}, headers={"headerKey": "headerValue"}),
}
LOGS = [
    {"id": f"eventId{n}", **data(logGroup="testLogGroup", message=f"[ERROR] {word} test message")}
    for n, word in [(1, "First"), (2, "Second")]
]
SNS = data(messageBody={"Type": "Notification"})
GET = data(httpMethod="GET", body="Hello from Lambda!", headers={"header2": "value1, value2"})
NEW, CHANGED = ({"Id": 101, "Message": text} for text in ("New item!", "This item has changed"))
INSERT = data(operation="insert", key={"Id": 101}, before=None, after=NEW)
UPDATE = data(operation="update", before=NEW, after=CHANGED)
RABBIT_PROPS = {"headers": {"header1": "value1", "numberInHeader": "10"}, "priority": 34}

EXPECTED = {
    "apiGatewayProxyEvent": ("http", [GET]),
    "apiGatewayProxyOtherEvent": ("http", [GET | {"subject": "/other/path"}]),
    # It says that its plain body is base64.
    "apiGatewayProxyEvent_noVersionAuth": ("http", []),
    "apigateway-aws-proxy": ("http", [data(body={"test": "body"}, queryString={"foo": "bar"})]),
    "cloudWatchLogEvent": ("logs", LOGS),
    "cloudWatchLogEventWithPolicyLevel": ("logs", LOGS),
    "cloudwatch-logs": ("logs", LOGS),
    "dynamoStreamEvent": ("dynamodb", [INSERT, UPDATE]),
    "dynamodb-update": (
        "dynamodb",
        [INSERT, UPDATE, data(operation="delete", table="ExampleTableWithStream", before=CHANGED)],
    ),
    "eventBridgeEvent": (
        "eventbridge",
        [
            {
                "id": "6a7e8feb-b491-4cf7-a9f1-bf3703467718",
                "source": "aws.ec2",
                "type": "EC2 Instance State-change Notification",
                "time": "2017-12-22T18:43:48Z",
                **data(state="terminated"),
            }
        ],
    ),
    "s3EventBridgeNotificationObjectCreatedEvent": ("eventbridge", [data(object={"size": 184662})]),
    "cloudwatch-scheduled-event": ("eventbridge", [{"time": "1970-01-01T00:00:00Z"}]),
    "kafkaEventMsk": ("kafka", [KAFKA]),
    "kafkaEventSelfManaged": ("kafka", [KAFKA]),
    "kinesisStreamEvent": (
        "kinesis",
        [
            {"time": "2018-12-17T22:10:50.987Z", **data(value="Hello, this is a test.")},
            {"subject": "lambda-stream", **data(value="This is only a test.")},
        ],
    ),
    "kinesisStreamEventOneRecord": ("kinesis", [data(value={"username": "test"})]),
    "kinesis-get-records": ("kinesis", [data(partitionKey="partitionKey-03")]),
    "rabbitMQEvent": (
        "rabbitmq",
        [
            {
                "subject": "pizzaQueue",
                "time": "1970-01-01T00:33:41Z",
                **data(props=RABBIT_PROPS, body={"timeout": 0}),
            }
        ],
    ),
    "snsSqsEvent": ("sqs", [SNS]),
    "snsSqsFifoEvent": ("sqs", [SNS | {"subject": "Test.fifo"}]),
    "sqsDlqTriggerEvent": ("sqs", [data(messageBody="hello world")]),
    "sqsEvent": (
        "sqs",
        [
            data(messageBody="Test message.", attributes={"testAttr": "100"}),
            {"time": "2018-12-17T21:37:30.636Z", **data(messageBody={"message": "foo1"})},
        ],
    ),
    "sqs-receive-message": ("sqs", [{"id": "19dd0b57-b21e-4ac1-bd88-01bbb068cb78"}]),
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.json")), ids=lambda path: path.stem)
def test_a_sample_gives_its_events(project, path):
    kind, expected = EXPECTED[path.stem]
    text = one_pipe(kind, "methods: [GET, POST]" if kind == "http" else "")
    bench = project(text.replace("topic: orders", "topic: mytopic"))
    printed = bench.cli("invoke", "in", path)
    assert printed.code == 0, printed.err
    if kind == "http":
        assert printed.json["statusCode"] == (202 if expected else 400)
    else:
        assert printed.json == {"batchItemFailures": []}
    for event, wanted in zip(landed(bench), expected, strict=True):
        assert holds(event, wanted), event
    assert "quarantined" not in counts(bench)
