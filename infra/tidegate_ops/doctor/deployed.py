"""What a deployed stack says of itself, and of its sources."""

from typing import Any

from tidegate.backends.aws.clients import batches
from tidegate.connectors.connector import connector_of
from tidegate.connectors.mappings import OF_THE_MAPPING, fix_for, lag_ms_of, last_error
from tidegate.operations.pending import advice_for, stranded
from tidegate.runtime.alert_poster import read_backlog
from tidegate.runtime.self_test import last_tick_ms
from tidegate.times import MINUTE_MS, iso
from tidegate_ops.doctor.findings import Finding, NotChecked, Results
from tidegate_ops.doctor.probe import is_earlier_release
from tidegate_ops.doctor.target import Deployed

_SILENT_AFTER_MS = 5 * MINUTE_MS
_LAG_MAX_MS = 15 * MINUTE_MS
_ALARM_NAMES_MAX = 100
_STOPPED = "schedules, seals and retries have stopped"


def check_mappings(stack: Deployed) -> Results:
    for name, mapping in stack.mappings.items():
        if mapping:
            yield from _check_mapping(stack, name, mapping)
        else:
            yield Finding(
                f"the mapping {name} was deleted outside CloudFormation",
                "a deployment that changes nothing will not bring it back; give its pipe a new "
                "name, or for a worker's mapping deploy a new stack",
            )


def _check_mapping(stack: Deployed, name: str, mapping: dict[str, Any]) -> Results:
    function = stack.function_of(mapping)
    pipe = stack.pipe_of(function)
    what = f"the mapping of pipe {pipe}" if pipe else f"the mapping of {function}"
    is_stopped = pipe is not None and stack.pipes[pipe]["state"] != "enabled"
    error = last_error(mapping)
    if mapping["State"] in ("Disabled", "Disabling"):
        # Amazon MQ counts each refusal as a delivery, so a stopped pipe's mapping is turned off.
        source = stack.rt.project.pipes[pipe].source if pipe else None
        if not (is_stopped and source and connector_of(source).counts_deliveries):
            words = ("update-event-source-mapping", "--uuid", mapping["UUID"], "--enabled")
            problem = f"{what} is disabled, so nothing is read" + (f" ({error})" if error else "")
            yield Finding(problem, f"run {stack.target.aws('lambda', *words)}")
    elif mapping["State"] != "Enabled":
        yield NotChecked(f"{what} ({name}) is still {mapping['State'].lower()}")
    # A stopped pipe fails each call on purpose.
    elif error and not (is_stopped and "function" in error.lower()):
        yield Finding(f"{what} last reported: {error}", fix_for(error, stack.read_the_log()))


def check_tick(stack: Deployed) -> Results:
    events, aws = stack.target.client("events"), stack.target.aws
    for logical_id, physical_id in stack.resources("Events::Rule").items():
        if logical_id.startswith("TickFunction"):
            rule = physical_id.rpartition("/")[2]
            if events.describe_rule(Name=rule)["State"] == "DISABLED":
                problem = f"the tick's rule is disabled, so {_STOPPED}"
                yield Finding(problem, f"run {aws('events', 'enable-rule', '--name', rule)}")
                return
    last_ms, since_ms = last_tick_ms(stack.rt), stack.rt.now_ms() - _SILENT_AFTER_MS
    if last_ms >= since_ms:
        return
    if not last_ms and stack.described.changed_ms >= since_ms:
        yield NotChecked("the stack is new, and its first tick is still to come")
    elif not last_ms and is_earlier_release(stack):
        yield NotChecked("the stack's release does not record its ticks; see `alarms`")
    else:
        since = f"since {iso(last_ms)}" if last_ms else "yet"
        problem = f"no tick has ended {since}, so {_STOPPED}"
        yield Finding(problem, f"if `probe` names no cause, {stack.read_the_log()}")


def check_alarms(stack: Deployed) -> Results:
    client = stack.target.client("cloudwatch")
    ids = {name: logical for logical, name in stack.resources("CloudWatch::Alarm").items()}
    for names in batches(list(ids), _ALARM_NAMES_MAX):
        reply = client.describe_alarms(AlarmNames=names, MaxRecords=_ALARM_NAMES_MAX)
        for alarm in reply["MetricAlarms"]:
            if alarm["StateValue"] == "ALARM":
                problem = f"{ids[alarm['AlarmName']]} is firing: {alarm.get('AlarmDescription')}"
                yield Finding(problem, stack.read_the_log())


def check_alerts(stack: Deployed) -> Results:
    topic, webhook = stack.found.outputs.get("AlertsTopic"), stack.rt.project.webhook
    if not (topic or webhook):
        yield NotChecked("the project has no `alerts`, so nobody hears of an alarm")
    if webhook:
        yield from _check_webhook(stack)
    if topic:
        yield from _check_topic(stack, topic)


def _check_webhook(stack: Deployed) -> Results:
    """It posts nothing, and goes by the last alert."""
    backlog = read_backlog(stack.rt)
    if backlog.error:
        cause, _, fix = backlog.error.rpartition("; ")
        since, missed = iso(backlog.failing_since_ms), sum(backlog.missed.values())
        counts = f"{len(backlog.waiting):,} waiting, {missed:,} given up"
        yield Finding(f"no alert has been posted since {since} ({counts}): {cause}", fix)


def _check_topic(stack: Deployed, topic: str) -> Results:
    pages = stack.target.client("sns").get_paginator("list_subscriptions_by_topic")
    arns = pages.paginate(TopicArn=topic).search("Subscriptions[].SubscriptionArn")
    # One that is pending or deleted has a word in place of its ARN.
    if not any(arn.startswith("arn:") for arn in arns):
        email = stack.rt.project.alerts and stack.rt.project.alerts.email
        command = stack.target.aws(
            *("sns", "subscribe", "--topic-arn", topic, "--protocol", "email"),
            *("--notification-endpoint", email or "ADDRESS"),
        )
        yield Finding(
            f"{topic} has no confirmed subscription, so nobody gets the alerts",
            f"follow the link in SNS's mail, which {command} sends",
        )


def check_lag(stack: Deployed) -> Results:
    for mapping in filter(None, stack.mappings.values()):
        function = stack.function_of(mapping)
        pipe = stack.pipe_of(function)
        if pipe and stack.pipes[pipe]["state"] != "enabled":
            continue
        lag_ms = lag_ms_of(stack.target.client("cloudwatch"), mapping, stack.rt.now_ms())
        if lag_ms and lag_ms > _LAG_MAX_MS:
            what = f"pipe {pipe}" if pipe else function
            yield Finding(
                f"{what} is {lag_ms // MINUTE_MS:,} minutes behind {mapping['EventSourceArn']}",
                f"if it is only busy, raise its memory; if it is failing, {stack.read_the_log()}",
            )


def check_pipes(stack: Deployed) -> Results:
    for name, pipe in stack.pipes.items():
        health = pipe["health"]
        if pipe["state"] == "blocked":
            fix = f"mend the cause, and run {stack.target.tidegate('resume', name)} as it says"
            yield Finding(f"pipe {name} is blocked: {pipe['reason']}", fix)
        # `check_mappings` has a mapping's errors first hand.
        elif health["state"] == "failing" and not health["last_error"].startswith(OF_THE_MAPPING):
            cause, _, fix = health["last_error"].partition("; ")
            problem = f"pipe {name} cannot read its source: {cause}"
            yield Finding(problem, fix or stack.read_the_log())


def check_stranded(stack: Deployed) -> Results:
    for part, held in stranded(stack.rt).items():
        yield Finding(f"{part} holds {held}, and nothing moves it", advice_for(stack.rt, [part]))
