import pytest

from tests.support.checking import assert_marked, findings


def test_mistakes_in_targets(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: p
        sinks: {lake: {path: x/}}
        workflows:
          w: {nodes: {a: {subflow: shared}}}
          shared: {referenceable: true, nodes: {a: {virtual: true}}}
        pipes:
          a:
            source: {type: sqs}
            tolerance: prohibited
            dead_letter: none  #! only with tolerance: allowed
            to:
              - sink: lake
                format: raw  #! format does not apply to a sink
                batch: {count: 2}  #! batch does not apply to a sink
              - sink: lake  #! sink:lake is listed twice
              - {sink: lake, workflow: w}  #! has sink and workflow
              - {format: raw}  #! has no kind
              - workflow: shared  #! is referenceable
              - function: arn:aws:sqs:us-east-1:123456789012:q  #! not the ARN of a Lambda function
              - function: arn:aws:lambda:us-east-1:123456789012:function:f:$LATEST
                when: otherwise
          b:
            source: {type: sqs}
            to: []  #! has no target
          big_orders: &plain {source: {type: sqs}, to: [{sink: lake}]}
          Big-Orders: *plain  #! would get the same resources
        """,
    )


KAFKA = "{type: kafka, brokers: [b], topic: %s}"
QUEUE = "{type: sqs, queue: '%s'}"
ARN = "arn:aws:sqs:%s:123456789012:q"
RABBIT = "{type: rabbitmq, url: h, queue: q, vhost: %s}"
ROCKET = "{type: rocketmq, endpoint: %s, topic: t, group: g}"


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        (KAFKA % "a, group: g", KAFKA % "b, group: g", True),
        (KAFKA % "a", KAFKA % "a", False),
        (QUEUE % "q", QUEUE % "q", True),
        (QUEUE % "q", QUEUE % (ARN % "us-east-1"), True),
        (
            QUEUE % "https://sqs.us-east-1.amazonaws.com/123456789012/q",
            QUEUE % (ARN % "us-east-1"),
            True,
        ),
        (QUEUE % (ARN % "eu-west-1"), QUEUE % (ARN % "us-east-1"), False),
        ("{type: sqs}", "{type: sqs}", False),
        (RABBIT % "a", RABBIT % "a", True),
        (RABBIT % "a", RABBIT % "b", False),
        (ROCKET % "a", ROCKET % "a", True),
        (ROCKET % "a", ROCKET % "b", False),
    ],
)
def test_two_pipes_cannot_read_one_group_or_queue(tmp_path, first, second, shared):
    found = findings(
        tmp_path,
        f"""
        name: p
        sinks: {{s: {{path: x/}}}}
        pipes:
          a: {{source: {first}, to: [{{sink: s}}]}}
          b: {{source: {second}, to: [{{sink: s}}]}}
        """,
    )
    assert [line[:34] for line in found] == ["5: the pipes a and b read the same"] * shared
