"""What Lambda says of the event source mappings that read a deployed stack's sources."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.backends.stored import Stored
from tidegate.connectors.access import BrokerError, talking_to
from tidegate.connectors.attempts import Attempts
from tidegate.connectors.connector import Metric, connector_of
from tidegate.journal.log import read_head
from tidegate.project.addresses import queue_name
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS, SECOND_MS, to_datetime

OF_THE_MAPPING = "its mapping"  # begins each error that Lambda gives

_TIMEOUT_S = 5
_METRICS_LOOK_BACK_MS = 10 * MINUTE_MS
# CloudWatch bills each request, which would be much of an idle stack's cost.
_IDLE_METRICS_EVERY_MS = 5 * MINUTE_MS
QUEUE_AGE = Metric("AWS/SQS", "ApproximateAgeOfOldestMessage")
_ITERATOR_AGE = Metric("AWS/Lambda", "IteratorAge")


class Observation(msgspec.Struct, frozen=True):
    attempts: Attempts = Attempts()
    lag_ms: int | None = None
    backlog: int | None = None
    is_paused: bool = False  # we disabled the mapping, so we enable it again
    measured_ms: int = 0


def read_observation(rt: Runtime, pipe: str) -> Stored[Observation]:
    return stored.load_or(rt.table, Key("mappings", pipe), Observation())


def last_error(mapping: Mapping[str, Any]) -> str:
    """Of a mapping as Lambda describes it. Empty if it has none."""
    result = str(mapping.get("LastProcessingResult") or "")
    if result.upper().startswith(("PROBLEM", "FAILED")):
        return result
    # Amazon MQ's mappings give a code here, such as EVENT_SOURCE_AUTHN_ERROR.
    reason = str(mapping.get("StateTransitionReason") or "")
    return reason if reason.endswith(("_ERROR", "_NOT_VALID")) else ""


def fix_for(error: str, read_the_log: str = "read the cause in the stack's logs") -> str:
    text = error.lower()
    if "function call" in text:
        return read_the_log
    if "auth" in text:
        return "mend the login in the source's secret, its `mechanism`, or its rights on the broker"
    if "cert" in text:
        return "give the source the `ca` that signed the broker's certificate"
    if "connect" in text:
        return (
            "check the broker's address, and that the source's subnets and security groups "
            "reach it, Lambda, STS and Secrets Manager"
        )
    return f"check the source's settings, or {read_the_log}"


def _problem_of(mapping: Mapping[str, Any]) -> str | None:
    error = last_error(mapping)
    if mapping["State"] == "Disabled":
        return (
            f"{OF_THE_MAPPING} is disabled ({error or mapping.get('StateTransitionReason')}); "
            f"run `aws lambda update-event-source-mapping --uuid {mapping['UUID']} --enabled`"
        )
    return f"{OF_THE_MAPPING} reports {error.rstrip('.')}; {fix_for(error)}" if error else None


def observe(rt: Runtime, pipe: str, consumer: str) -> None:
    """Raises `BrokerError` if Lambda cannot be asked, which says nothing of the source."""
    connector, item = connector_of(rt.project.pipe(pipe).source), read_observation(rt, pipe)
    seen, now_ms = item.value, rt.now_ms()
    with talking_to(f"the mapping of pipe {pipe}"):
        listed = _client(rt, "lambda").list_event_source_mappings(FunctionName=consumer)
    if not listed["EventSourceMappings"]:
        gone = f"{OF_THE_MAPPING} has been deleted; remove the pipe, deploy, and put it back"
        rt.table.write(stored.put(item.key, Observation(seen.attempts.failed(now_ms, gone))))
        return
    mapping = listed["EventSourceMappings"][-1]
    state = mapping["State"]
    if read_head(rt, pipe).value.state != "enabled":
        seen = replace(seen, attempts=replace(seen.attempts, failing_since_ms=0))
        if connector.counts_deliveries and state == "Enabled":
            # Each refused batch would count against a quorum queue's delivery limit.
            seen = replace(seen, is_paused=True)
            # A crash just after this leaves the mapping enabled, for the next tick to disable.
            rt.table.write(stored.put(item.key, seen))
            _set_enabled(rt, mapping["UUID"], False)
    elif seen.is_paused and state != "Enabled":
        if state == "Disabled":
            _set_enabled(rt, mapping["UUID"], True)
    elif problem := _problem_of(mapping):
        seen = replace(seen, attempts=seen.attempts.failed(now_ms, problem), is_paused=False)
    elif state == "Enabled":
        seen = replace(seen, attempts=seen.attempts.succeeded(now_ms), is_paused=False)
    if seen.lag_ms or seen.backlog or now_ms >= seen.measured_ms + _IDLE_METRICS_EVERY_MS:
        seen = _measured(rt, connector.backlog, mapping, seen)
    rt.table.write(stored.put(item.key, seen))


def _measured(
    rt: Runtime, of_backlog: Metric | None, mapping: Mapping[str, Any], seen: Observation
) -> Observation:
    now_ms, lag_ms, backlog = rt.now_ms(), None, None
    with suppress(BrokerError), talking_to("CloudWatch"):
        cloudwatch = _client(rt, "cloudwatch")
        lag_ms = lag_ms_of(cloudwatch, mapping, now_ms)
        backlog = _latest(cloudwatch, of_backlog, mapping, now_ms) if of_backlog else None
    return replace(seen, lag_ms=lag_ms, backlog=backlog, measured_ms=now_ms)


def _set_enabled(rt: Runtime, uuid: str, is_enabled: bool) -> None:
    with talking_to(f"mapping {uuid}"):
        _client(rt, "lambda").update_event_source_mapping(UUID=uuid, Enabled=is_enabled)


def lag_ms_of(cloudwatch: Any, mapping: Mapping[str, Any], now_ms: int) -> int | None:
    """Only queues and streams give their lag as a time."""
    service = (mapping.get("EventSourceArn") or "::").split(":")[2]
    if service == "sqs":
        return _latest(cloudwatch, QUEUE_AGE, mapping, now_ms, scale=SECOND_MS)
    is_stream = service in ("kinesis", "dynamodb")
    return _latest(cloudwatch, _ITERATOR_AGE, mapping, now_ms) if is_stream else None


def _latest(
    cloudwatch: Any, metric: Metric, mapping: Mapping[str, Any], now_ms: int, scale: int = 1
) -> int | None:
    if metric.namespace == "AWS/SQS":
        metric = metric._replace(dimensions={"QueueName": queue_name(mapping["EventSourceArn"])})
    elif not metric.dimensions:
        metric = metric._replace(dimensions={"FunctionName": mapping["FunctionArn"].split(":")[6]})
    newest = newest_point(cloudwatch, metric, now_ms, _METRICS_LOOK_BACK_MS)
    return round(newest["Maximum"] * scale) if newest else None


def newest_point(cloudwatch: Any, metric: Metric, now_ms: int, look_back_ms: int) -> Any:
    """The last minute's `Maximum` and `Timestamp`. None if there is no recent value."""
    points = cloudwatch.get_metric_statistics(
        Namespace=metric.namespace,
        MetricName=metric.name,
        Dimensions=[{"Name": key, "Value": value} for key, value in metric.dimensions.items()],
        StartTime=to_datetime(now_ms - look_back_ms),
        EndTime=to_datetime(now_ms),
        Period=60,
        Statistics=["Maximum"],
    )["Datapoints"]
    return max(points, key=lambda point: point["Timestamp"], default=None)


def _client(rt: Runtime, service: str) -> Any:
    """The next tick asks again."""
    return rt.services.client(service, read_timeout_s=_TIMEOUT_S, retry=False)
