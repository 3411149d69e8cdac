"""The consumer of a source that invokes asynchronously: Logs, IoT or EventBridge.

Lambda tries such an event three times, and then puts it in the pipe's failure queue. That queue
invokes this function too, so a pipe that was disabled or cut off takes its events in later.
EventBridge's rule sends straight to that queue, where an event's numbers keep their digits.
"""

import os
from typing import Any

from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.handlers import consumer
from tidegate.handlers.bootstrap import lambda_runtime, require_created
from tidegate.handlers.doctor import answers_probes
from tidegate.observability import about, logger
from tidegate.runtime.invocation import Runtime


@answers_probes
def handler(event: Any, context: Any) -> dict[str, Any]:
    with lambda_runtime(context) as rt:
        require_created()
        return handle(rt, os.environ["TIDEGATE_PIPE"], event)


def handle(rt: Runtime, pipe: str, event: Any) -> dict[str, Any]:
    if not _is_from_the_queue(event):
        return consumer.handle(rt, pipe, event)
    failures = []
    for message in event["Records"]:
        try:
            consumer.handle(rt, pipe, _original_event(message["body"]))
        except (TidegateError, ValueError) as error:
            with about(pipe=pipe):
                logger.warning("An event stays in the failure queue", reason=str(error))
            failures.append({"itemIdentifier": message["messageId"]})
    return {"batchItemFailures": failures}


def _is_from_the_queue(event: Any) -> bool:
    """A source's own event may have `Records` too."""
    messages = event.get("Records") if isinstance(event, dict) else None
    return isinstance(messages, list) and all("messageId" in each for each in messages)


def _original_event(body: str) -> Any:
    """Lambda wraps the event in a record of the failure. EventBridge sends it as it was."""
    sent = exact_json.loads(body.encode())
    return sent.get("requestPayload", sent) if isinstance(sent, dict) else sent
