"""The alerts function: posts the stored alerts, and the stack's alarms, to the webhook.

An alarm's message stays in the queue until it is posted, so it needs neither table nor tick.
"""

from typing import Any

import msgspec

from tidegate.handlers import queue_worker
from tidegate.handlers.bootstrap import lambda_runtime
from tidegate.handlers.doctor import answers_probes
from tidegate.observability import logger
from tidegate.runtime.alerts import Alert
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.webhook import PostError, post


class _Notification(msgspec.Struct, rename="pascal"):
    message: str


class _Alarm(msgspec.Struct, rename="pascal"):
    alarm_name: str
    alarm_description: str
    state_change_time: str


@answers_probes
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    with lambda_runtime(context) as rt:
        return handle(rt, event)


def handle(rt: Runtime, event: dict[str, Any]) -> dict[str, Any]:
    tasks, failed = [], []
    for record in event["Records"]:
        if (alarm := _alarm_in(record["body"])) is None:
            tasks.append(record)
        elif not _is_done_with(rt, alarm):
            failed.append({"itemIdentifier": record["messageId"]})
    failed += queue_worker.handle(rt, {"Records": tasks})["batchItemFailures"]
    return {"batchItemFailures": failed}


def _alarm_in(body: str) -> _Alarm | None:
    try:
        notification = msgspec.json.decode(body, type=_Notification)
        return msgspec.json.decode(notification.message, type=_Alarm)
    except msgspec.DecodeError:
        return None


def _is_done_with(rt: Runtime, alarm: _Alarm) -> bool:
    """A failure counts in no metric, so that it cannot fire another alarm."""
    message = (
        f"The alarm {alarm.alarm_name} fired at {alarm.state_change_time[:19]}Z. "
        f"Run `tidegate doctor --stack {rt.stack}` for the cause."
    )
    try:
        post(rt, Alert("alarm", alarm.alarm_description, message, rt.now_ms()))
    except PostError as error:
        logger.warning("An alarm was not posted", alarm=alarm.alarm_name, reason=str(error))
        return error.is_final
    return True
