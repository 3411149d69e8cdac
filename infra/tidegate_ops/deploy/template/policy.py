"""IAM statements, and the ones for the stack's own stores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tidegate.backends.aws.resources import pascal
from tidegate_ops.deploy.template import arns
from tidegate_ops.deploy.template.document import Row, Text, arn_of, literal, spelt, sub


@dataclass(frozen=True)
class Grant:
    actions: tuple[str, ...]
    resource: Text

    def covers(self, other: "Grant") -> bool:
        mine, theirs = spelt(self.resource), spelt(other.resource)
        reaches = theirs.startswith(mine[:-1]) if mine.endswith("*") else mine == theirs
        return reaches and set(other.actions) <= set(self.actions)


def allow(service: str, actions: str, *resources: Text) -> list[Grant]:
    names = tuple(f"{service}:{action}" for action in actions.split())
    return [Grant(names, resource) for resource in resources]


def fewest(grants: Iterable[Grant]) -> list[Grant]:
    """Without those that another covers. They allow exactly the same."""
    kept: list[Grant] = []
    for grant in dict.fromkeys(grants):
        if not any(each.covers(grant) for each in kept):
            kept = [*(each for each in kept if not grant.covers(each)), grant]
    return kept


def document(statements: list[dict[str, Any]]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": statements}


def for_service(service: str, action: str, **more: Any) -> dict[str, Any]:
    """A document that allows an action to one of AWS's services."""
    principal = Row(Service=f"{service}.amazonaws.com")
    return document([{"Effect": "Allow", "Principal": principal, "Action": action, **more}])


def statements(grants: Iterable[Grant]) -> list[dict[str, Any]]:
    """One for each set of actions, in the order first asked for."""
    resources: dict[tuple[str, ...], list[Text]] = {}
    for grant in grants:
        resources.setdefault(grant.actions, []).append(grant.resource)
    return [
        {"Effect": "Allow", "Action": _one_or_all(list(actions)), "Resource": _one_or_all(named)}
        for actions, named in resources.items()
    ]


def _one_or_all(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


READ = "GetObject"
WRITE = "GetObject PutObject"
PUBLISH = "GetObject PutObject AbortMultipartUpload"
MANAGE = "GetObject PutObject DeleteObject AbortMultipartUpload"

# A transaction needs no action of its own, only those of its parts.
TABLE = allow(
    "dynamodb",
    "GetItem BatchGetItem Query PutItem DeleteItem BatchWriteItem ConditionCheckItem",
    arn_of("StateTable"),
)
DUE_INDEX = allow("dynamodb", "Query", sub("${StateTable.Arn}/index/due"))
_OWN_STACK_ARN = arns.arn("cloudformation", sub("stack/${AWS::StackName}/*"))
OWN_STACK = allow("cloudformation", "DescribeStacks", _OWN_STACK_ARN)

# A small batch or part is not an object, but rides in its item.
NO_RECORDS = {
    "Effect": "Deny",
    "Action": "dynamodb:*",
    "Resource": arn_of("StateTable"),
    "Condition": {
        "ForAnyValue:StringLike": {"dynamodb:LeadingKeys": ["archive#*", "inbox#*", "journal#*"]}
    },
}

# For a function in a VPC, and for a mapping that reaches into one. EC2 takes no narrower resource.
NETWORK = allow(
    "ec2",
    "CreateNetworkInterface DeleteNetworkInterface DescribeNetworkInterfaces "
    "AssignPrivateIpAddresses UnassignPrivateIpAddresses "
    "DescribeSecurityGroups DescribeSubnets DescribeVpcs",
    "*",
)


def lake(actions: str, *prefixes: str) -> list[Grant]:
    return _objects("LakeBucket", actions, prefixes)


def state(actions: str, *prefixes: str) -> list[Grant]:
    return _objects("StateBucket", actions, prefixes)


def _objects(bucket: str, actions: str, prefixes: Iterable[str]) -> list[Grant]:
    keys = (sub(f"${{{bucket}.Arn}}/{literal(prefix)}*") for prefix in prefixes)
    # Without ListBucket, S3 answers 403 for a missing key.
    return allow("s3", actions, *keys) + allow("s3", "ListBucket", arn_of(bucket))


def queue_id(queue: str) -> str:
    return f"{pascal(queue)}Queue"


def tasks(*queues: str) -> list[Grant]:
    # On AWS the * adds nothing. Emulators take SendMessageBatch for an action of its own.
    return allow("sqs", "SendMessage*", *(arn_of(queue_id(queue)) for queue in queues))


def receives(queue: Text) -> list[Grant]:
    return allow("sqs", "ReceiveMessage DeleteMessage GetQueueAttributes", queue)
