"""What must be reachable from a VPC. A template cannot see routes, so these are warnings."""

from collections.abc import Iterable, Iterator, Mapping

from tidegate.project.model import Project
from tidegate.project.source_types.common import Peer
from tidegate.project.sources import Address, Source
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.connectors import deployment_of
from tidegate_ops.deploy.names import DEFAULT_STACK
from tidegate_ops.deploy.template import workers
from tidegate_ops.deploy.template.document import Template
from tidegate_ops.deploy.template.stack import Function, Stack

# By IAM's name for a service, where its VPC endpoint has another.
_ENDPOINTS = {"cloudwatch": "monitoring", "kinesis": "kinesis-streams"}
# Lambda writes the logs from outside the VPC, and `kafka-cluster` is the brokers themselves.
_NEEDS_NO_ENDPOINT = ("logs:CreateLogStream", "logs:PutLogEvents", "kafka-cluster:")


def needed_routes(project: Project) -> Iterator[str]:
    """A sentence for the delivery function, the poller, and each mapping or intake in a VPC."""
    stack = Stack(project, DEFAULT_STACK, Template({}))
    yield from _of_function(stack, workers.delivery(stack), "every pipe's targets", _sent(project))
    if "poller" in stack.queues:
        read = usage.polled_pipes(project) | usage.probed_pipes(project)
        brokers = {
            name: [pipe.source]
            for name, pipe in read.items()
            if deployment_of(pipe.source).is_broker
        }
        yield from _of_function(stack, workers.poller(stack), "every poll and probe", brokers)
    for name, pipe in project.pipes.items():
        if network := deployment_of(pipe.source).mapping_network:
            login = ["secretsmanager"] if getattr(pipe.source, "auth", None) else []
            ways = _ways_to(["lambda", "sts", *login])
            yield f"pipe {name}: {network}, where its mapping needs {ways}"
        if vpc := stack.intake_vpc([pipe]):
            actions = (action for grant in stack.intake([pipe]) for action in grant.actions)
            catalog = ["glue"] if project.tables else []
            ways = _ways_to({"dynamodb", *catalog, *(each.partition(":")[0] for each in actions)})
            yield (
                f"pipe {name} has a registry, so runtime.vpc puts its intake and the operations "
                f"API in {', '.join(vpc.subnets)}. They need {ways}; and a route to the registry"
            )


def _sent(project: Project) -> dict[str, list[Address]]:
    """The brokers that each pipe sends to."""
    return {
        name: [
            each
            for each in (pipe.dead_letter, *(target.forward for target in pipe.to))
            if isinstance(each, Peer) and deployment_of(each).is_broker
        ]
        for name, pipe in project.pipes.items()
    }


def _of_function(
    stack: Stack, function: Function, job: str, brokers: Mapping[str, Iterable[Source | Address]]
) -> Iterator[str]:
    if not (vpc := stack.vpc_of(function)):
        return
    movers = [
        pipe for pipe, peers in brokers.items() if any(deployment_of(each).vpc for each in peers)
    ]
    cause = "runtime.vpc" if stack.project.runtime.vpc else f"the `vpc` in {_pipes(movers)}"
    # Read off the role, so that no service is forgotten when a grant is added.
    actions = (action for grant in stack.grants_of(function) for action in grant.actions)
    services = {
        each.partition(":")[0] for each in actions if not each.startswith(_NEEDS_NO_ENDPOINT)
    }
    reached = [pipe for pipe, peers in brokers.items() if peers]
    others = [f"the brokers of {_pipes(reached)}"] if reached else []
    others += ["whatever your code calls"] if function.runs_user_code else []
    yield (
        f"{cause} puts the whole of {function.name}, which serves {job}, in "
        f"{', '.join(vpc.subnets)}. It has no public address there, so it needs "
        + _ways_to(_ENDPOINTS.get(each, each) for each in services)
        + (f"; and a route to {' and to '.join(others)}" if others else "")
    )


def _ways_to(endpoints: Iterable[str]) -> str:
    return f"a NAT gateway, or VPC endpoints for {', '.join(sorted(endpoints))}"


def _pipes(names: list[str]) -> str:
    return f"pipe{'s' if len(names) > 1 else ''} {', '.join(names)}"
