"""What must be reachable from a VPC. A template cannot see routes, so these are warnings."""

from collections.abc import Iterable, Iterator, Mapping

from tidegate.project.model import Project
from tidegate.project.sources import (
    KafkaAddress,
    KafkaSource,
    RabbitMqSource,
    RocketMqAddress,
    Source,
)
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.names import DEFAULT_STACK
from tidegate_ops.deploy.template import workers
from tidegate_ops.deploy.template.document import Template
from tidegate_ops.deploy.template.stack import Function, Stack

# By IAM's name for a service, where its VPC endpoint has another.
_ENDPOINTS = {"cloudwatch": "monitoring", "kinesis": "kinesis-streams"}
# Lambda writes the logs from outside the VPC, and `kafka-cluster` is the brokers themselves.
_NEEDS_NO_ENDPOINT = ("logs:CreateLogStream", "logs:PutLogEvents", "kafka-cluster:")


def needed_routes(project: Project) -> Iterator[str]:
    """A sentence for the delivery function, the poller and each mapping that is in a VPC."""
    stack = Stack(project, DEFAULT_STACK, Template({}))
    yield from _of_function(stack, workers.delivery(stack), "every pipe's targets", _sent(project))
    if "poller" in stack.queues:
        read = usage.polled_pipes(project) | usage.probed_pipes(project)
        brokers = {name: [pipe.source] for name, pipe in read.items() if _is_broker(pipe.source)}
        yield from _of_function(stack, workers.poller(stack), "every poll and probe", brokers)
    for name, pipe in project.pipes.items():
        if need := _of_mapping(pipe.source):
            yield f"pipe {name}: {need}"


def _sent(project: Project) -> dict[str, list[object]]:
    """The brokers that each pipe sends to."""
    return {
        name: [
            each
            for each in (pipe.dead_letter, *(target.forward for target in pipe.to))
            if isinstance(each, KafkaAddress | RocketMqAddress)
        ]
        for name, pipe in project.pipes.items()
    }


def _is_broker(source: Source) -> bool:
    is_binlog = source.type == "cdc" and source.mysql is not None
    return is_binlog or source.type in ("kafka", "mqtt", "rabbitmq", "rocketmq")


def _of_function(
    stack: Stack, function: Function, job: str, brokers: Mapping[str, Iterable[object]]
) -> Iterator[str]:
    if not (vpc := stack.vpc_of(function)):
        return
    movers = [
        pipe
        for pipe, places in brokers.items()
        if any(isinstance(each, KafkaAddress) and each.vpc for each in places)
    ]
    cause = "runtime.vpc" if stack.project.runtime.vpc else f"the `vpc` in {_pipes(movers)}"
    # Read off the role, so that no service is forgotten when a grant is added.
    actions = (action for grant in stack.grants_of(function) for action in grant.actions)
    services = {
        each.partition(":")[0] for each in actions if not each.startswith(_NEEDS_NO_ENDPOINT)
    }
    reached = [pipe for pipe, places in brokers.items() if places]
    others = [f"the brokers of {_pipes(reached)}"] if reached else []
    others += ["whatever your code calls"] if function.runs_user_code else []
    yield (
        f"{cause} puts the whole of {function.name}, which serves {job}, in "
        f"{', '.join(vpc.subnets)}. It has no public address there, so it needs "
        + _ways_to(_ENDPOINTS.get(each, each) for each in services)
        + (f"; and a route to {' and to '.join(others)}" if others else "")
    )


def _of_mapping(source: Source) -> str | None:
    """Lambda's pollers use the brokers' network to invoke the consumer, unless provisioned."""
    if isinstance(source, KafkaSource) and (source.cluster or source.vpc):
        if source.concurrency or source.placeholder:
            return None
        subnets = source.vpc.subnets if source.vpc and not source.cluster else []
        place = f"Lambda reads from {', '.join(subnets) or 'the subnets of the cluster'}"
    elif isinstance(source, RabbitMqSource) and source.broker:
        place = "unless the broker is public, Lambda reads from its subnets"
    else:
        return None
    services = ["lambda", "sts", *(["secretsmanager"] if source.auth else [])]
    return f"{place}, where its mapping needs {_ways_to(services)}"


def _ways_to(endpoints: Iterable[str]) -> str:
    return f"a NAT gateway, or VPC endpoints for {', '.join(sorted(endpoints))}"


def _pipes(names: list[str]) -> str:
    return f"pipe{'s' if len(names) > 1 else ''} {', '.join(names)}"
