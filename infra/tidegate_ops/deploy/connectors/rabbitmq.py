"""RabbitMQ: a mapping on Amazon MQ. Any other broker is polled."""

from tidegate.errors import UsageError
from tidegate.project.source_types.brokers import RabbitMqSource
from tidegate_ops.deploy.connectors import Deployment
from tidegate_ops.deploy.existence import Kind
from tidegate_ops.deploy.template import mappings, policy
from tidegate_ops.deploy.template.consumers import Consumer
from tidegate_ops.deploy.template.policy import allow

_BROKER = Kind("Amazon MQ broker", "mq", "describe_broker", "BrokerId", takes_short_name=True)
_TIMEOUT_MAX_S = 14 * 60


def of_source(source: RabbitMqSource) -> Deployment:
    if not source.broker:
        # Its probe reads only the table, and is given an invocation of its own all the same.
        return Deployment(is_broker=True, probe_grants=lambda *_: ())
    describe = allow("mq", "DescribeBroker", source.broker)
    return Deployment(
        add_consumer=_add_mapping,
        probe_grants=lambda *_: describe,
        is_broker=True,
        mapping_network="unless the broker is public, Lambda reads from its subnets",
        resources={_BROKER: source.broker},
    )


def _add_mapping(consumer: Consumer, source: RabbitMqSource) -> None:
    stack, pipe, function = consumer
    if not (source.auth and source.broker):
        raise UsageError(
            f"pipe {pipe}: Lambda needs a login for Amazon MQ; add auth: {{secret: NAME}}"
        )
    # The consumer keeps a batch in hand for this long, as each redelivery may count against it.
    function.timeout_s = _TIMEOUT_MAX_S
    function.grants += allow("mq", "DescribeBroker", source.broker)
    function.grants += [*stack.secrets(source), *policy.NETWORK]
    settings = {
        "EventSourceArn": source.broker,
        "Queues": [source.queue],
        "SourceAccessConfigurations": [
            mappings.login(consumer, source.auth, "BASIC_AUTH"),
            mappings.access("VIRTUAL_HOST", source.vhost),
        ],
    }
    mappings.add(consumer, settings)
