"""A mapping through a series of deployments, each planned from the text of the one before."""

import json

import pytest
from ruamel.yaml import YAML

from tests.deploy.test_mapping_rules import LOGIN, OWN, STREAM
from tests.deploy.test_template import of_type, project_of
from tests.support.bench import run_cli
from tests.support.certificates import make_certificates
from tests.support.templated import allowed
from tidegate_ops.deploy.template.document import Call, ref
from tidegate_ops.deploy.template.history import MAPPING, History, read_history
from tidegate_ops.deploy.template.stack import Facts
from tidegate_ops.deploy.template.synthesis import synthesize

KAFKA = OWN | LOGIN
MQ = {"type": "rabbitmq", "broker": "arn:aws:mq:us-east-1:1:broker:b:b-1", "queue": "q"} | LOGIN
TABLE = {"type": "cdc", "dynamodb": "arn:aws:dynamodb:us-east-1:1:table/tbl/stream/2026"}
FULL_ARN = "arn:aws:secretsmanager:us-east-1:1:secret:n/dev/LOGIN-Ab12Cd"
FIRST_RELEASE = """
Resources:
  PMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref PConsumer
      %s
      BatchSize: 1000
      MaximumBatchingWindowInSeconds: 1
Outputs: {Stack: {Value: dev}}
"""
PARTIAL_ARN = (
    "{'Fn::Sub': 'arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}"
    ":secret:n/dev/LOGIN'}"
)
FIRST_KAFKA = FIRST_RELEASE % "\n      ".join(
    [
        "SelfManagedEventSource: {Endpoints: {KafkaBootstrapServers: ['b1:9092']}}",
        "SelfManagedKafkaEventSourceConfig: {ConsumerGroupId: tidegate-n-dev-p}",
        "Topics: [t]",
        "StartingPosition: LATEST",
        f"SourceAccessConfigurations: [{{Type: SASL_SCRAM_512_AUTH, URI: {PARTIAL_ARN}}}]",
    ]
)
FIRST_MQ = FIRST_RELEASE % "\n      ".join(
    [
        f"EventSourceArn: {MQ['broker']}",
        "Queues: [q]",
        "SourceAccessConfigurations:",
        f"- {{Type: BASIC_AUTH, URI: {PARTIAL_ARN}}}",
        "- {Type: VIRTUAL_HOST, URI: /}",
    ]
)


class Deployments:
    def __init__(self, text=None):
        self.history = read_history(text, {}) if text else History("dev")
        self.now_s = 0

    def deploy(self, source):
        """Each is 1,000 seconds after the last. Gives the mapping's id and properties."""
        self.now_s += 1000
        facts = Facts(
            now_ms=self.now_s * 1000, history=self.history, secret_arns={"LOGIN": FULL_ARN}
        )
        self.template = synthesize(project_of(p=source), "dev", facts=facts)
        self.history = read_history(self.template.text(""), {})
        [(name, properties)] = of_type(self.template, MAPPING).items()
        if isinstance(start := properties.get("StartingPositionTimestamp"), Call):
            value = self.template.parameters[start.argument]["Default"]
            properties = properties | {"StartingPositionTimestamp": value}
        return name, properties


def start_of(properties):
    return properties["StartingPosition"], properties.get("StartingPositionTimestamp")


@pytest.mark.parametrize("source", [KAFKA, STREAM, {"type": "cdc", "dms": "s"}])
def test_latest_is_the_time_of_the_first_deployment_for_good(source):
    stack = Deployments()
    name, first = stack.deploy(source)
    assert (name, start_of(first)) == ("PMapping", ("AT_TIMESTAMP", 1000))
    assert stack.deploy(source | {"batch": {"count": 5}}) == (name, first | {"BatchSize": 5})


@pytest.mark.parametrize(
    ("source", "start"),
    [
        (TABLE, ("LATEST", None)),
        (STREAM | {"start": "earliest"}, ("TRIM_HORIZON", None)),
        (KAFKA | {"start": "1970-01-02T00:00Z"}, ("AT_TIMESTAMP", 86_400)),
    ],
)
def test_other_starts_are_as_written(source, start):
    stack = Deployments()
    assert [start_of(stack.deploy(source)[1]) for _ in range(2)] == [start, start]


@pytest.mark.parametrize(("text", "source"), [(FIRST_KAFKA, KAFKA), (FIRST_MQ, MQ)])
def test_a_mapping_of_the_first_release_is_left_exactly_as_it_is(text, source):
    stack = Deployments(text)
    [before] = stack.history.mappings
    assert [stack.deploy(source) for _ in range(2)] == [("PMapping", before.properties)] * 2


@pytest.mark.parametrize(
    ("source", "change", "start"),
    [
        (KAFKA, {"topic": "u", "group": "g"}, ("AT_TIMESTAMP", 2000)),
        (STREAM, {"stream": "other"}, ("AT_TIMESTAMP", 2000)),
        # These read the same records as before, so they must not skip a backlog.
        (KAFKA, {"group": "g"}, ("AT_TIMESTAMP", 1000)),
        (KAFKA, {"brokers": ["b2:9092"], "group": "g"}, ("AT_TIMESTAMP", 1000)),
        (STREAM, {"stream": "arn:aws:kinesis:us-east-1:1:stream/s"}, ("AT_TIMESTAMP", 1000)),
        (MQ, {"queue": "other"}, None),
        (MQ, {"vhost": "shop"}, None),
        (MQ, {"batch": {"count": 5}}, None),
    ],
)
def test_what_lambda_cannot_update_replaces_the_mapping_once(source, change, start):
    stack = Deployments()
    old, before = stack.deploy(source)
    new, after = stack.deploy(source | change)
    assert new != old
    assert after["FunctionName"] == ref(f"{new}Alias") != before["FunctionName"]
    assert start is None or start_of(after) == start
    assert stack.template.outputs["PConsumerName"] == {"Value": after["FunctionName"]}
    assert stack.deploy(source | change) == (new, after)


def test_a_new_group_of_an_unpinned_mapping_reads_the_whole_topic():
    _, properties = Deployments(FIRST_KAFKA).deploy(KAFKA | {"group": "g"})
    assert start_of(properties) == ("AT_TIMESTAMP", 1)


@pytest.mark.parametrize("source", [KAFKA, MQ])
def test_a_new_mapping_gets_its_secret_s_full_arn(source):
    _, properties = Deployments().deploy(source)
    assert properties["SourceAccessConfigurations"][0]["URI"] == FULL_ARN


def test_the_stack_s_own_parameter_counts_before_the_template_s_default():
    stack = Deployments()
    stack.deploy(KAFKA)
    stack.history = read_history(stack.template.text(""), {"PMappingStart": "77"})
    assert start_of(stack.deploy(KAFKA)[1]) == ("AT_TIMESTAMP", 77)


def test_a_private_authority_reaches_the_mapping_without_its_key(tmp_path):
    made = make_certificates(tmp_path)
    (tmp_path / "both.pem").write_text(made.key.read_text() + made.ca.read_text())
    template = synthesize(project_of(p=KAFKA | {"ca": "both.pem"}), "dev", facts=Facts(tmp_path))
    [secret] = of_type(template, "AWS::SecretsManager::Secret").values()
    assert json.loads(secret["SecretString"]) == {"certificate": made.ca.read_text()}
    access = of_type(template, MAPPING)["PMapping"]["SourceAccessConfigurations"]
    assert {"Type": "SERVER_ROOT_CA_CERTIFICATE", "URI": ref("PAuthority")} in access
    assert ("secretsmanager:GetSecretValue", "${PAuthority}") in allowed(template, "PConsumer")


def synth(root, stack="dev"):
    """The start that a stack with no value of its own would get."""
    (root / "tidegate.yaml").write_text(json.dumps(project_of(p=KAFKA).stored()))
    assert run_cli("-C", root, "synth", "--stack", stack).code == 0
    return YAML().load(root / "template.yaml")["Parameters"]["PMappingStart"]["Default"]


def test_synth_pins_a_new_mapping_and_keeps_that(tmp_path):
    first = synth(tmp_path)
    assert first > 1_700_000_000
    path = tmp_path / "template.yaml"
    path.write_text(path.read_text().replace(str(first), "1234"), newline="\r\n")
    assert synth(tmp_path) == 1234
    assert synth(tmp_path, "prod") >= first


def test_synth_leaves_the_stacks_of_the_first_release_at_latest(tmp_path):
    synth(tmp_path)
    path = tmp_path / "template.yaml"
    path.write_text(path.read_text().partition("\n")[0] + FIRST_KAFKA)
    assert [synth(tmp_path, stack) for stack in ("dev", "prod", "dev")] == [0, 0, 0]


def test_synth_does_not_overwrite_a_template_that_it_cannot_read(tmp_path):
    synth(tmp_path)
    path = tmp_path / "template.yaml"
    path.write_text(damaged := path.read_text() + "<<<<<<< HEAD\n")
    refused = run_cli("-C", tmp_path, "synth")
    assert (refused.code, path.read_text()) == (2, damaged)
    assert "restore it" in refused.err
