"""To a RocketMQ topic, normal or FIFO."""

from collections.abc import Sequence

from tidegate.connectors.access import talking_to
from tidegate.connectors.producer import Outgoing
from tidegate.connectors.rocketmq.client import client_settings, load_client, name_of, queues_of
from tidegate.project.source_types.brokers import RocketMqAddress
from tidegate.runtime.invocation import Runtime


def send(rt: Runtime, address: RocketMqAddress, messages: Sequence[Outgoing]) -> None:
    client = load_client()
    with talking_to(name_of(address)):
        producer = client.Producer(topics=[address.topic], **client_settings(rt, address))
        producer.startup()
        try:
            accepted = queues_of(producer, address)[0].accept_message_types
            needs_group = client.grpc_protocol.MessageType.NORMAL not in accepted
            for outgoing in messages:
                message = client.Message()
                message.topic = address.topic
                message.body = outgoing.body
                message.keys = outgoing.id
                if address.tag:
                    message.tag = address.tag
                if needs_group:
                    message.message_group = outgoing.group or outgoing.id
                producer.send(message)
        finally:
            producer.shutdown()
