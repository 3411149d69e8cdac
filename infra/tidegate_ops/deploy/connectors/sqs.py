"""SQS: a queue that the project names, or one that the stack makes."""

from collections.abc import Iterator

from tidegate.backends.aws.resources import consumer_output, pascal, source_queue_output
from tidegate.connectors.lambda_events import batch_count
from tidegate.project.source_types.aws import SqsAddress, SqsSource
from tidegate_ops.deploy.connectors import Deployment
from tidegate_ops.deploy.existence import QUEUE
from tidegate_ops.deploy.template import arns, mappings, policy
from tidegate_ops.deploy.template.consumers import BATCH_WITHOUT_WINDOW_MAX, Consumer
from tidegate_ops.deploy.template.document import Text, arn_of, ref
from tidegate_ops.deploy.template.policy import Grant, allow
from tidegate_ops.deploy.template.stack import Stack
from tidegate_ops.deploy.template.stores import queue_event

# Lambda refuses a queue whose visibility timeout is below the function's; SQS's default is this.
_EXISTING_QUEUE_TIMEOUT_S = 30


def of_source(source: SqsSource) -> Deployment:
    return Deployment(
        add_consumer=_add_consumer, probe_grants=_probe_grants, resources={QUEUE: source.queue}
    )


def of_destination(address: SqsAddress) -> Deployment:
    grants = allow("sqs", "SendMessage* GetQueueUrl", arns.queue(address.queue))
    return Deployment(grants=grants, resources={QUEUE: address.queue})


def _add_consumer(consumer: Consumer, source: SqsSource) -> None:
    stack, pipe, function = consumer
    batch, wait_s = batch_count(source), mappings.window_s(source)
    if source.fifo:
        wait_s = 0
    elif batch > BATCH_WITHOUT_WINDOW_MAX:
        wait_s = max(wait_s, 1)
    queue = _queue(pipe, source)
    function.events["Messages"] = queue_event(queue, batch, wait_s)
    function.grants += policy.receives(queue)
    if source.queue:
        function.timeout_s = _EXISTING_QUEUE_TIMEOUT_S
    stack.add_function(function)
    stack.template.output(consumer_output(pipe), ref(function.name))
    if not source.queue:
        name = _own_queue_id(pipe)
        consumer.add_holding_queue(name, wait_s, f"Send the messages of pipe {pipe} here.")
        stack.template.output(source_queue_output(pipe), ref(name), f"Queue of pipe {pipe}")


def _probe_grants(stack: Stack, pipe: str, source: SqsSource) -> Iterator[Grant]:
    yield from allow("sqs", "GetQueueUrl GetQueueAttributes", _queue(pipe, source))
    yield from allow("cloudwatch", "GetMetricStatistics", "*")
    if not source.queue:
        yield from policy.OWN_STACK


def _own_queue_id(pipe: str) -> str:
    return f"{pascal(pipe)}SourceQueue"


def _queue(pipe: str, source: SqsSource) -> Text:
    return arns.queue(source.queue) if source.queue else arn_of(_own_queue_id(pipe))
