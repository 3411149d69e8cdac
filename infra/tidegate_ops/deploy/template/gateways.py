"""REST APIs: what the webhooks and the operations share, and the operations behind IAM."""

from collections.abc import Iterable
from typing import Any

from tidegate_ops.deploy import usage
from tidegate_ops.deploy.template import grants, policy, tables
from tidegate_ops.deploy.template.document import Row, Text, ref, sub
from tidegate_ops.deploy.template.policy import MANAGE, READ
from tidegate_ops.deploy.template.stack import Function, Stack

STAGE = "live"

_TIMEOUT_S = 29  # API Gateway waits no longer


def add_operations(stack: Stack) -> None:
    pipes = stack.project.pipes.values()
    auth = Row(DefaultAuthorizer="AWS_IAM", InvokeRole="NONE")
    add_api(stack, "OperationsApi", "Every route needs IAM credentials.", rate=50, Auth=auth)
    why = "The operations, for programs. A redrive runs the pipes' transforms here."
    state = policy.state(MANAGE, "failed/", "inbox/", "runs/") + policy.state(READ, "archive/")
    # The columns of a sink that stores no schema are read from its objects.
    lake = [*policy.lake(READ, ""), *grants.for_sinks(stack.project, READ)]
    lake += tables.for_reading(stack, stack.project.tables)
    function = Function("api", why, grants=[*stack.intake(pipes), *state, *lake, *stack.tasks()])
    function.runs_user_code = any(map(usage.has_python_step, pipes))
    function.vpc = stack.intake_vpc(pipes)
    serve(stack, function, "OperationsApi", "/api/{proxy+}", ("get", "post"))
    stack.template.output("ApiUrl", url("OperationsApi", "/api"), "Operations API")


def add_api(stack: Stack, name: str, why: str, rate: int, **settings: Any) -> None:
    throttle = {
        "ResourcePath": "/*",
        "HttpMethod": "*",
        "ThrottlingRateLimit": rate,
        "ThrottlingBurstLimit": 2 * rate,
    }
    properties = {
        "Name": sub(f"${{AWS::StackName}}-{name}"),
        "StageName": STAGE,
        "OpenApiVersion": "3.0.1",  # without it SAM adds a second, unthrottled stage
        "EndpointConfiguration": Row(Type="REGIONAL"),
        "MethodSettings": [throttle],
    }
    stack.template.add(name, "AWS::Serverless::Api", properties | settings, why)


def serve(stack: Stack, function: Function, api: str, path: str, methods: Iterable[str]) -> None:
    """Adds the function, and the routes that lead to it."""
    for method in methods:
        route = Row(RestApiId=ref(api), Path=path, Method=method)
        function.events[method.title()] = {"Type": "Api", "Properties": route}
    function.timeout_s = _TIMEOUT_S
    stack.add_function(function)


def url(api: str, path: str) -> Text:
    return sub(f"https://${{{api}}}.execute-api.${{AWS::Region}}.${{AWS::URLSuffix}}/{STAGE}{path}")
