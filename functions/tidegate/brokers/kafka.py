"""Connects to a Kafka cluster, self-managed or MSK, and asks about one topic's offsets."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from tidegate.brokers.access import TIMEOUT_S, BrokerError, login_of
from tidegate.project.addresses import region_of
from tidegate.project.sources import KafkaAddress, KafkaSource, group_of, start_time_ms
from tidegate.runtime import Runtime

# librdkafka would print a line for each failed connection. We report the error once ourselves.
SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)


def name_of(address: KafkaAddress) -> str:
    return f"Kafka topic {address.topic} at {address.cluster or ','.join(address.brokers or ())}"


def client_settings(rt: Runtime, address: KafkaAddress) -> dict[str, Any]:
    settings: dict[str, Any] = {"client.id": "tidegate", "log_level": 0, "logger": SILENT}
    if address.auth and (login := login_of(rt, address.auth)):
        settings |= {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": address.auth.mechanism.upper(),
            "sasl.username": login.username,
            "sasl.password": login.password,
        }
    if address.cluster:
        return settings | _msk_settings(rt, address.cluster, has_login=address.auth is not None)
    return settings | {"bootstrap.servers": ",".join(address.brokers or ())}


def _msk_settings(rt: Runtime, cluster: str, *, has_login: bool) -> dict[str, Any]:
    """With no login, a cluster is entered by IAM if it offers that, else unauthenticated."""
    listeners = rt.services.client("kafka").get_bootstrap_brokers(ClusterArn=cluster)
    by_iam = {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "OAUTHBEARER",
        "oauth_cb": partial(_iam_token, region_of(cluster)),
    }
    ways: dict[str, dict[str, Any]] = (
        {"SaslScram": {}}
        if has_login
        else {"SaslIam": by_iam, "Tls": {"security.protocol": "SSL"}, "": {}}
    )
    for way, settings in ways.items():
        # A public listener is reached from a laptop, and from a function outside the VPC.
        for reach in ("Public", ""):
            if servers := listeners.get(f"BootstrapBrokerString{reach}{way}"):
                return settings | {"bootstrap.servers": servers}
    advice = "turn on SASL/SCRAM there, or take auth out" if has_login else "add auth"
    raise BrokerError(f"the cluster {cluster} has no listener for this login; {advice}")


def _iam_token(region: str | None, _config: str) -> tuple[str, float]:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    token, expires_ms = MSKAuthTokenProvider.generate_auth_token(region)
    return token, expires_ms / 1000


class Topic:
    """A pipe's topic. Its consumer never joins the group, so it disturbs no other reader."""

    def __init__(self, rt: Runtime, pipe: str, source: KafkaSource) -> None:
        self.name = source.topic
        self.trouble: KafkaError | None = None
        self._source = source
        self._start_ms = start_time_ms(source.start, rt.project.zone())
        self.consumer = Consumer(
            client_settings(rt, source)
            | {
                "group.id": group_of(rt.project.name, rt.stack, pipe, source),
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 100,
                "queued.max.messages.kbytes": 16 * 1024,
                "error_cb": self._note,
            }
        )

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.trouble = error

    def partitions(self) -> list[int]:
        try:
            topic = self.consumer.list_topics(self.name, timeout=TIMEOUT_S).topics[self.name]
        except KafkaException as error:
            self.consumer.poll(0)  # has `_note` called with the cause
            cause = (self.trouble or error.args[0]).str().partition(" (after ")[0]
            raise BrokerError(
                f"{name_of(self._source)}: {cause}; check the address, auth and network"
            ) from error
        if topic.error:
            raise BrokerError(f"{name_of(self._source)}: {topic.error.str()}; check the topic")
        return sorted(topic.partitions)

    def bounds(self, partition: int) -> tuple[int, int]:
        """The first offset that is kept, and the next that will be written."""
        bounds = self.consumer.get_watermark_offsets(
            TopicPartition(self.name, partition), timeout=TIMEOUT_S
        )
        if bounds is None:
            raise BrokerError(f"{name_of(self._source)}: partition {partition} did not answer")
        return bounds

    def committed(self, partitions: Iterable[int]) -> dict[int, int]:
        """The group's offsets, for the partitions that have one."""
        asked = [TopicPartition(self.name, partition) for partition in partitions]
        found = self.consumer.committed(asked, timeout=TIMEOUT_S)
        return {each.partition: each.offset for each in found if each.offset >= 0}

    def start_offset(self, partition: int, latest: int) -> int:
        """Where `start` puts a partition that has no other position."""
        if self._source.start == "latest":
            return latest
        low, high = self.bounds(partition)
        if self._start_ms is None:
            return low
        asked = TopicPartition(self.name, partition, self._start_ms)
        offset = self.consumer.offsets_for_times([asked], timeout=TIMEOUT_S)[0].offset
        return offset if offset >= 0 else high

    def places(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self.name, *place) for place in offsets.items()]

    def close(self) -> None:
        self.consumer.close()
