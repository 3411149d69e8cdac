"""Kafka: a mapping on MSK, or on self-managed brokers."""

import json
from collections.abc import Iterator
from typing import Any

from tidegate.backends.aws.resources import pascal
from tidegate.connectors.access import read_authority
from tidegate.project.source_types.brokers import KafkaAddress, KafkaSource
from tidegate.project.values import File, Secret
from tidegate_ops.deploy.connectors import Deployment
from tidegate_ops.deploy.existence import Kind
from tidegate_ops.deploy.template import mappings, policy
from tidegate_ops.deploy.template.consumers import Consumer
from tidegate_ops.deploy.template.document import Row, Text, ref
from tidegate_ops.deploy.template.policy import Grant, allow
from tidegate_ops.deploy.template.stack import Stack

_CLUSTER = Kind("MSK cluster", "kafka", "describe_cluster_v2", "ClusterArn")
_LOGINS = {
    "plain": "BASIC_AUTH",
    "scram-sha-256": "SASL_SCRAM_256_AUTH",
    "scram-sha-512": "SASL_SCRAM_512_AUTH",
}


def of_source(source: KafkaSource) -> Deployment:
    unprobed = "unless the cluster is public, sealing by event time cannot probe it; add `vpc`"
    return Deployment(
        add_consumer=_add_mapping,
        probe_grants=_probe_grants,
        is_broker=True,
        vpc=source.vpc,
        mapping_network=_mapping_network(source),
        mapping_ca=source.ca,
        resources={_CLUSTER: source.cluster},
        doubt=_doubt(source),
        doubt_outside_vpc=unprobed if source.cluster and not source.vpc else None,
        fixed_by_group=("topic", "brokers", "cluster", "start"),
    )


def of_destination(address: KafkaAddress) -> Deployment:
    return Deployment(
        grants=list(_cluster_grants(address, "WriteData")),
        is_broker=True,
        vpc=address.vpc,
        resources={_CLUSTER: address.cluster},
    )


def _add_mapping(consumer: Consumer, source: KafkaSource) -> None:
    stack, pipe, function = consumer
    group = stack.group_of(pipe)
    access = []
    if source.auth:
        access.append(mappings.login(consumer, source.auth, _LOGINS[source.auth.mechanism]))
    settings: dict[str, Any]
    if source.cluster:
        settings = {
            "EventSourceArn": source.cluster,
            "AmazonManagedKafkaEventSourceConfig": {"ConsumerGroupId": group},
        }
        function.grants += [
            *allow("kafka", "DescribeCluster DescribeClusterV2", source.cluster),
            *_cluster_grants(source, "ReadData", ("DescribeGroup AlterGroup", group)),
            *allow("kafka-cluster", "DescribeClusterDynamicConfiguration", source.cluster),
        ]
    else:
        settings = {
            "SelfManagedEventSource": {"Endpoints": {"KafkaBootstrapServers": source.brokers}},
            "SelfManagedKafkaEventSourceConfig": {"ConsumerGroupId": group},
        }
        if source.ca:
            access.append(_authority(consumer, source.ca))
        if vpc := source.vpc:
            access += [mappings.access("VPC_SUBNET", f"subnet:{each}") for each in vpc.subnets]
            groups = (f"security_group:{each}" for each in vpc.security_groups)
            access += [mappings.access("VPC_SECURITY_GROUP", each) for each in groups]
    function.grants += stack.secrets(source)
    function.grants += policy.NETWORK if source.cluster or source.vpc else []
    pollers = Row(MinimumPollers=1, MaximumPollers=source.concurrency)
    settings |= {
        "Topics": [source.topic],
        **mappings.start_at(stack, source.start),
        "SourceAccessConfigurations": access or None,
        "ProvisionedPollerConfig": pollers if source.concurrency else None,
    }
    mappings.add(consumer, settings)


def _authority(consumer: Consumer, ca: File | Secret) -> dict[str, Text]:
    stack, pipe, function = consumer
    kind = "SERVER_ROOT_CA_CERTIFICATE"
    if isinstance(ca, Secret):
        return mappings.access(kind, mappings.secret_uri(consumer, ca.secret))
    name = f"{pascal(pipe)}Authority"
    secret = {"SecretString": json.dumps({"certificate": read_authority(stack.facts.root, ca)})}
    why = f"The public certificates of pipe {pipe}'s ca. Lambda takes them only from a secret."
    stack.template.add(name, "AWS::SecretsManager::Secret", secret, why)
    function.grants += allow("secretsmanager", "GetSecretValue", ref(name))
    return mappings.access(kind, ref(name))


def _probe_grants(stack: Stack, pipe: str, source: KafkaSource) -> Iterator[Grant]:
    return _cluster_grants(source, "ReadData", ("DescribeGroup", stack.group_of(pipe)))


def _cluster_grants(
    address: KafkaAddress, topic_action: str, group: tuple[str, str] | None = None
) -> Iterator[Grant]:
    """On MSK. `group` is the actions on a consumer group, and its name."""
    if not (cluster := address.cluster):
        return
    yield from allow("kafka", "GetBootstrapBrokers", cluster)
    if address.auth:
        return
    topic = _in_cluster(cluster, "topic", address.topic)
    yield from allow("kafka-cluster", "Connect", cluster)
    yield from allow("kafka-cluster", f"DescribeTopic {topic_action}", topic)
    if group:
        yield from allow("kafka-cluster", group[0], _in_cluster(cluster, "group", group[1]))
    else:
        yield from allow("kafka-cluster", "WriteDataIdempotently", cluster)


def _in_cluster(cluster: str, kind: str, name: str) -> str:
    """A `topic` or a `group` of an MSK cluster."""
    return f"{cluster.replace(':cluster/', f':{kind}/', 1)}/{name}"


def _mapping_network(source: KafkaSource) -> str | None:
    """Lambda's pollers use the brokers' network to invoke the consumer, unless provisioned."""
    if not (source.cluster or source.vpc) or source.concurrency or source.placeholder:
        return None
    subnets = source.vpc.subnets if source.vpc and not source.cluster else []
    return f"Lambda reads from {', '.join(subnets) or 'the subnets of the cluster'}"


def _doubt(source: KafkaSource) -> str | None:
    if source.brokers and not (source.auth or source.vpc):
        return "Lambda refuses self-managed brokers with neither `auth` nor `vpc`; add one"
    if source.cluster and source.auth:
        return (
            "MSK takes a password only from a secret of its own; leave out `auth` to use IAM, "
            "or name its `brokers` with `vpc` and `auth`"
        )
    return None
