"""To a Kafka topic. Messages of one group share a key, so they keep their order."""

from collections.abc import Sequence

from confluent_kafka import KafkaError, Message, Producer

from tidegate.brokers.access import TIMEOUT_S, BrokerError, talking_to
from tidegate.brokers.kafka import client_settings, name_of
from tidegate.pipes.forwarders.send import Outgoing
from tidegate.project.sources import KafkaAddress
from tidegate.project.values import MB
from tidegate.runtime import Runtime
from tidegate.times import SECOND_MS

_SETTINGS = {
    "acks": "all",
    "max.in.flight": 1,  # so that a retry does not overtake
    "partitioner": "murmur2_random",  # as Java's producer
    "message.max.bytes": 5 * MB,  # above our largest event: the broker decides
    "batch.size": MB // 2,
    "message.timeout.ms": 2 * TIMEOUT_S * SECOND_MS,
}

# Connecting costs far more than a send. A producer is taken out while in use, and is put back
# only if all went well, so a changed secret or cluster is met by a new one.
_idle: dict[str, Producer] = {}


def send(rt: Runtime, address: KafkaAddress, messages: Sequence[Outgoing]) -> None:
    errors: list[KafkaError] = []

    def note(error: KafkaError | None, _message: Message) -> None:
        if error:
            errors.append(error)

    place = address.model_dump_json()
    with talking_to(name_of(address)):
        producer = _idle.pop(place, None)
        if producer is None:
            producer = Producer(client_settings(rt, address) | _SETTINGS)
        for message in messages:
            producer.produce(
                address.topic,
                value=message.body,
                key=message.group or None,
                headers={"tidegate-id": message.id},
                on_delivery=note,
            )
        if unsent := producer.flush(3 * TIMEOUT_S):
            producer.purge()
    if errors or unsent:
        reason = errors[0].str() if errors else "no answer"
        raise BrokerError(
            f"{name_of(address)} did not take {len(errors) or unsent} of the messages: {reason}"
        )
    _idle[place] = producer
