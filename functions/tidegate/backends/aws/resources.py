"""The names of one deployed stack's resources, as its functions and its outputs give them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from tidegate.backends.aws.clients import Clients, as_outage, code_of
from tidegate.errors import TidegateError

_ALWAYS = ("delivery", "sink", "step")


def pascal(name: str) -> str:
    """`orders-eu` as `OrdersEu`: the part of a logical id or an output that a name gives."""
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[^A-Za-z0-9]+", name))


def variable_for(output: str) -> str:
    """`LakeBucket` as `TIDEGATE_LAKE_BUCKET`: a function's variable for one of the outputs."""
    return "TIDEGATE" + re.sub("([A-Z])", r"_\1", output).upper()


def source_queue_output(pipe: str) -> str:
    return f"{pascal(pipe)}SourceQueueUrl"


def consumer_output(pipe: str) -> str:
    return f"{pascal(pipe)}ConsumerName"


@dataclass(frozen=True)
class Resources:
    stack: str
    cloudformation_stack: str
    table: str
    lake_bucket: str
    state_bucket: str
    queue_urls: Mapping[str, str]
    alerts_topic: str | None = None

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> "Resources":
        def required(output: str) -> str:
            if not (value := variables.get(variable_for(output))):
                raise TidegateError(
                    f"{variable_for(output)} is not set; deploy the template that "
                    "`tidegate synth` writes, or run the function with `sam local invoke`"
                )
            return value

        queue_urls = {queue: required(f"{pascal(queue)}Queue") for queue in _ALWAYS}
        # A stack may have no poller, or no webhook. A task left from before must still be cleared.
        for queue in ("poller", "alerts"):
            own_url = variables.get(variable_for(f"{pascal(queue)}Queue"))
            queue_urls[queue] = own_url or queue_urls["delivery"]
        # A stack with no sink or table has none, nor has one of an earlier release.
        if repair_url := variables.get(variable_for("RepairQueue")):
            queue_urls["repair"] = repair_url
        return cls(
            stack=required("Stack"),
            cloudformation_stack=variables.get(variable_for("CloudformationStack"), ""),
            table=required("Table"),
            lake_bucket=required("LakeBucket"),
            state_bucket=required("StateBucket"),
            queue_urls=queue_urls,
            alerts_topic=variables.get(variable_for("AlertsTopic")),
        )

    @classmethod
    def from_outputs(cls, outputs: Mapping[str, str]) -> "Resources":
        return cls.from_variables({variable_for(name): value for name, value in outputs.items()})


def read_outputs(clients: Clients, cloudformation_stack: str) -> dict[str, str] | None:
    """None if there is no such stack."""
    stack = describe_stack(clients, cloudformation_stack)
    return None if stack is None else outputs_of(stack)


def outputs_of(stack: Mapping[str, Any]) -> dict[str, str]:
    return {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}


def describe_stack(clients: Clients, cloudformation_stack: str) -> dict[str, Any] | None:
    client = clients.general("cloudformation")
    with as_outage(f"stack {cloudformation_stack}"):
        try:
            [stack] = client.describe_stacks(StackName=cloudformation_stack)["Stacks"]
        except ClientError as error:
            if code_of(error) != "ValidationError":
                raise
            return None
    return dict(stack)
