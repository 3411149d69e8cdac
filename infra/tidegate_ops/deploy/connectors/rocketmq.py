"""RocketMQ, which is always polled."""

from tidegate.project.source_types.brokers import RocketMqAddress, RocketMqSource
from tidegate_ops.deploy.connectors import Deployment


def of_source(source: RocketMqSource) -> Deployment:
    return Deployment(is_broker=True)


def of_destination(address: RocketMqAddress) -> Deployment:
    return Deployment(is_broker=True)
