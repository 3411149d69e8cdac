"""The ARNs of what a project file names by name, URL or ARN."""

import re

from tidegate.project.addresses import queue_name, region_of
from tidegate_ops.deploy.template.document import Text, literal, spelt, sub

_REGION = "${AWS::Region}"
_ACCOUNT = "${AWS::AccountId}"


def arn(service: str, resource: Text, region: str = _REGION, account: str = _ACCOUNT) -> Text:
    """A resource, by default in the stack's own account and region."""
    path = literal(resource) if isinstance(resource, str) else spelt(resource)
    return sub(f"arn:${{AWS::Partition}}:{service}:{region}:{account}:{path}")


def named(service: str, kind: str, name: str) -> Text:
    """`name` if it is an ARN already, else that of the `kind` with this name."""
    return name if name.startswith("arn:") else arn(service, f"{kind}{name}")


def queue(name: str) -> Text:
    if name.startswith("arn:"):
        return name
    account = re.search(r"/([0-9]{12})/[^/]+$", name)
    region = region_of(name) or _REGION
    return arn("sqs", queue_name(name), region, account[1] if account else _ACCOUNT)


def s3(path: str) -> Text:
    return arn("s3", path, region="", account="")


def managed_policy(name: str) -> Text:
    own = sub(f"arn:${{AWS::Partition}}:iam::aws:policy/{name}")
    return name if name.startswith("arn:") else own
