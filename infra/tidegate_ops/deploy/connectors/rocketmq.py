"""RocketMQ, which is always polled."""

from tidegate.project.source_types.brokers import RocketMqAddress, RocketMqSource
from tidegate_ops.deploy.connectors import Deployment


def of_source(settings: RocketMqSource | RocketMqAddress) -> Deployment:
    return Deployment(is_broker=True)


of_destination = of_source
