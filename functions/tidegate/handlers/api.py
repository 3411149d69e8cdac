"""The operations' function. API Gateway has checked the caller's IAM credentials."""

from typing import Any

from tidegate.api.app import Api
from tidegate.api.project import ALL_ROUTES
from tidegate.errors import UsageError
from tidegate.handlers.doctor import answers_probes
from tidegate.runtime.invocation import Runtime

app = Api(ALL_ROUTES)


@answers_probes
def handler(event: Any, context: Any) -> dict[str, Any]:
    # Imported here: a caller of `handle` brings its own Runtime, and has no use for boto3.
    from tidegate.handlers.bootstrap import lambda_runtime

    with lambda_runtime(context) as rt:
        return handle(rt, event)


def handle(rt: Runtime, event: Any) -> dict[str, Any]:
    if not isinstance(event, dict) or not {"httpMethod", "path"} <= event.keys():
        raise UsageError(
            "this is not an API Gateway REST event; give one that has `httpMethod` and `path`"
        )
    return app.answer(rt, event)
