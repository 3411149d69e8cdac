"""The two REST APIs, each with its function: public webhooks, and operations behind IAM."""

from collections.abc import Iterable
from typing import Any

from tidegate.backends.aws.resources import pascal
from tidegate.errors import UsageError
from tidegate.project.sources import HttpSource
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.template import policy
from tidegate_ops.deploy.template.document import Row, Text, ref, sub
from tidegate_ops.deploy.template.policy import MANAGE
from tidegate_ops.deploy.template.stack import Function, Stack

STAGE = "live"

_TIMEOUT_S = 29  # API Gateway waits no longer
# All are routed, so that the function can answer 404 and 405 for each pipe.
_WEBHOOK_METHODS = ("get", "post", "put", "delete", "head", "patch")


def add_webhooks(stack: Stack) -> None:
    pipes = {}
    for name, pipe in stack.project.pipes.items():
        if isinstance(pipe.source, HttpSource):
            _require_https(name, pipe.source)
            pipes[name] = pipe
    if not pipes:
        return
    why = "Every body is taken as binary, so that signatures are checked on the untouched bytes."
    _add_api(stack, "WebhookApi", why, rate=1000, BinaryMediaTypes=["*/*"])
    signatures = [pipe.source for pipe in pipes.values()]
    stack.add_function(
        Function(
            "HttpFunction",
            "http",
            "Guards each webhook, and takes it in.",
            _TIMEOUT_S,
            grants=[*stack.intake(pipes.values()), *stack.secrets(signatures)],
            events=_routes("WebhookApi", "/hooks/{pipe}", _WEBHOOK_METHODS),
            runs_user_code=any(map(usage.has_python_step, pipes.values())),
        )
    )
    for name in pipes:
        url = _url("WebhookApi", f"/hooks/{name}")
        stack.template.output(f"{pascal(name)}WebhookUrl", url, f"Webhook of pipe {name}")


def add_operations(stack: Stack) -> None:
    pipes = stack.project.pipes.values()
    auth = Row(DefaultAuthorizer="AWS_IAM", InvokeRole="NONE")
    _add_api(stack, "OperationsApi", "Every route needs IAM credentials.", rate=50, Auth=auth)
    stack.add_function(
        Function(
            "ApiFunction",
            "api",
            "The operations, for programs. A redrive runs the pipes' transforms here.",
            _TIMEOUT_S,
            grants=[
                *stack.intake(pipes),
                *policy.state(MANAGE, "failed/", "inbox/", "runs/"),
                *stack.tasks(),
            ],
            events=_routes("OperationsApi", "/api/{proxy+}", ("get", "post")),
            runs_user_code=any(map(usage.has_python_step, pipes)),
        )
    )
    stack.template.output("ApiUrl", _url("OperationsApi", "/api"), "Operations API")


def _require_https(pipe: str, source: HttpSource) -> None:
    if "https" not in source.protocols:
        raise UsageError(
            f"pipe {pipe} takes only HTTP, and API Gateway serves only HTTPS; "
            "add https to its protocols"
        )


def _add_api(stack: Stack, name: str, why: str, rate: int, **settings: Any) -> None:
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


def _routes(api: str, path: str, methods: Iterable[str]) -> dict[str, Any]:
    return {
        method.title(): {
            "Type": "Api",
            "Properties": Row(RestApiId=ref(api), Path=path, Method=method),
        }
        for method in methods
    }


def _url(api: str, path: str) -> Text:
    return sub(f"https://${{{api}}}.execute-api.${{AWS::Region}}.${{AWS::URLSuffix}}/{STAGE}{path}")
