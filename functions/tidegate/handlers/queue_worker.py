"""The handler of every function that takes its tasks from an internal queue."""

from typing import Any

from tidegate.handlers.bootstrap import lambda_runtime
from tidegate.handlers.dispatch import dispatch
from tidegate.handlers.doctor import answers_probes
from tidegate.observability import count
from tidegate.runtime.invocation import Runtime


@answers_probes
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    with lambda_runtime(context) as rt:
        return handle(rt, event)


def handle(rt: Runtime, event: dict[str, Any]) -> dict[str, Any]:
    """Work on a batch of tasks, and have SQS bring back only those that failed."""
    bodies = {record["messageId"]: record["body"] for record in event["Records"]}
    failed = dispatch(rt, bodies)
    count(Wakes=len(bodies))
    return {"batchItemFailures": [{"itemIdentifier": message_id} for message_id in failed]}
