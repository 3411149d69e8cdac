"""To a Kafka topic. Messages of one group share a key, so they keep their order."""

from collections.abc import Sequence

from confluent_kafka import KafkaError, Message, Producer

from tidegate.connectors.access import TIMEOUT_S, BrokerError, talking_to
from tidegate.connectors.kafka.client import CHECK_EVERY_S, LastError, client_settings, name_of
from tidegate.connectors.producer import Outgoing
from tidegate.project.source_types.brokers import KafkaAddress
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS

_SETTINGS = {
    "acks": "all",
    "max.in.flight": 1,  # so that a retry does not overtake
    "partitioner": "murmur2_random",  # as Java's producer
    "message.max.bytes": 5 * MB,  # above our largest event: the broker decides
    "batch.size": MB // 2,
    "message.timeout.ms": 2 * TIMEOUT_S * SECOND_MS,
    # Shorter, so that a missing topic is not reported as a timeout.
    "topic.metadata.propagation.max.ms": TIMEOUT_S * SECOND_MS // 2,
}
_CHECKS_MAX = int(3 * TIMEOUT_S / CHECK_EVERY_S)

# Connecting costs far more than a send. A producer is taken out while in use, and is put back
# only if all went well, so a changed secret or cluster is met by a new one.
_idle: dict[str, tuple[Producer, LastError]] = {}


def send(rt: Runtime, address: KafkaAddress, messages: Sequence[Outgoing]) -> None:
    errors: list[KafkaError] = []

    def note(error: KafkaError | None, _message: Message) -> None:
        if error:
            errors.append(error)

    key = address.model_dump_json()
    with talking_to(name_of(address)):
        idle = _idle.pop(key, None)
        producer, last_error = idle or _connect(rt, address)
        producer.poll(0)
        last_error.error = None  # what went wrong while it was idle may be over
        for message in messages:
            producer.produce(
                address.topic,
                value=message.body,
                key=message.group or None,
                headers={"tidegate-id": message.id},
                on_delivery=note,
            )
        for _ in range(_CHECKS_MAX):
            if not (unsent := producer.flush(CHECK_EVERY_S)) or last_error.refusal():
                break
        failed, reason = len(errors) + unsent, last_error.explain(errors[0] if errors else None)
        if unsent:
            producer.purge()
    if failed:
        raise BrokerError(f"{name_of(address)} did not take {failed} of the messages: {reason}")
    _idle[key] = producer, last_error


def _connect(rt: Runtime, address: KafkaAddress) -> tuple[Producer, LastError]:
    last_error = LastError(address)
    settings = client_settings(rt, address) | _SETTINGS | {"error_cb": last_error.note}
    return Producer(settings), last_error
