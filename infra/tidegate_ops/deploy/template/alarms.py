"""Alarms, where they are sent, and the dashboard."""

import json
from typing import Any

from tidegate.handlers.bootstrap import metrics_name
from tidegate.observability import NAMESPACE
from tidegate_ops.deploy.template import policy
from tidegate_ops.deploy.template.document import Call, Row, ref, sub
from tidegate_ops.deploy.template.stack import FUNCTION, Stack
from tidegate_ops.deploy.template.webhook import ALARMS_TOPIC, ALERTS_FUNCTION

_PERIOD_S = 300
_HOUR_S = 3600
_CHARTED_FUNCTIONS_MAX = 100
# The first would repeat the alert that names the source. The second is about the poster itself.
_NOT_FOR_THE_WEBHOOK = ("FailingSourcesAlarm", f"{ALERTS_FUNCTION}ErrorsAlarm")


def add_monitoring(stack: Stack) -> None:
    alerts = stack.project.alerts
    if alerts and alerts.email:
        subscription = {"Protocol": "email", "Endpoint": alerts.email}
        why = "Mail starts once the link in SNS's first message is followed."
        stack.template.add("AlertsTopic", "AWS::SNS::Topic", {"Subscription": [subscription]}, why)
    own = {"service": "tidegate", "stack": metrics_name(stack.project.name, stack.name)}
    _add_alarm(
        stack,
        "SilentTickAlarm",
        "The tick has been silent for five minutes, so schedules and retries have stopped",
        (NAMESPACE, "Ticks", own),
        ComparisonOperator="LessThanThreshold",
        TreatMissingData="breaching",
    )
    description = "Work failed with an unexpected error; the log group has the traceback"
    _add_alarm(stack, "WorkErrorsAlarm", description, (NAMESPACE, "WorkErrors", own))
    description = "For 15 minutes work has been put off by an outage or a refusal; see the logs"
    _add_alarm(stack, "OutagesAlarm", description, (NAMESPACE, "Outages", own), EvaluationPeriods=3)
    description = "A pipe cannot read its source; `tidegate stats` says which, and why"
    _add_alarm(stack, "FailingSourcesAlarm", description, (NAMESPACE, "FailingSources", own))
    functions = list(stack.template.of_type(FUNCTION))
    for name in functions:
        description = f"{name} has failed, timed out or run out of memory for ten minutes"
        metric = ("AWS/Lambda", "Errors", {"FunctionName": ref(name)})
        _add_alarm(stack, f"{name}ErrorsAlarm", description, metric, EvaluationPeriods=2)
    _add_dashboard(stack, functions[:_CHARTED_FUNCTIONS_MAX], own["stack"])


def add_backlog_alarm(stack: Stack, queue: str) -> None:
    description = f"A message has waited an hour in {queue}, which keeps it for 14 days"
    dimensions = {"QueueName": Call("GetAtt", f"{queue}.QueueName")}
    metric = ("AWS/SQS", "ApproximateAgeOfOldestMessage", dimensions)
    _add_alarm(stack, f"{queue}Alarm", description, metric, Statistic="Maximum", Threshold=_HOUR_S)


def add_lag_alarm(stack: Stack, function: str) -> None:
    description = f"{function} is an hour behind its stream, whose records expire"
    metric = ("AWS/Lambda", "IteratorAge", {"FunctionName": ref(function)})
    name, limit_ms = f"{function}LagAlarm", _HOUR_S * 1000
    _add_alarm(stack, name, description, metric, Statistic="Maximum", Threshold=limit_ms)


def _add_alarm(
    stack: Stack, name: str, description: str, metric: tuple[str, str, Any], **settings: Any
) -> None:
    namespace, metric_name, dimensions = metric
    topics = [stack.alerts_topic] if stack.alerts_topic else []
    if stack.project.webhook and name not in _NOT_FOR_THE_WEBHOOK:
        topics.append(ref(ALARMS_TOPIC))
    properties = {
        "AlarmDescription": description,
        "Namespace": namespace,
        "MetricName": metric_name,
        "Dimensions": [Row(Name=key, Value=value) for key, value in dimensions.items()],
        "Statistic": "Sum",
        "Period": _PERIOD_S,
        "EvaluationPeriods": 1,
        "ComparisonOperator": "GreaterThanOrEqualToThreshold",
        "Threshold": 1,
        "TreatMissingData": "notBreaching",
        "AlarmActions": topics or None,
    }
    stack.template.add(name, "AWS::CloudWatch::Alarm", properties | settings)


def _add_dashboard(stack: Stack, functions: list[str], metrics_stack: str) -> None:
    search = f"SEARCH('{{{NAMESPACE},service,stack}} stack=\"{metrics_stack}\"', 'Sum')"
    queues = [f"${{{policy.queue_id(queue)}.QueueName}}" for queue in stack.queues]
    names = [f"${{{name}}}" for name in functions]
    ages = [["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", each] for each in queues]
    durations = [["AWS/Lambda", "Duration", "FunctionName", n] for n in names]
    charts = [
        _chart("Events and runs", "Sum", [[{"expression": search, "id": "all"}]]),
        _chart("Oldest waiting wake (s)", "Maximum", ages),
        _chart("Errors", "Sum", [["AWS/Lambda", "Errors", "FunctionName", n] for n in names]),
        _chart("Duration (ms)", "p99", durations),
    ]
    body = '{"widgets": [\n' + ",\n".join(charts) + "\n]}\n"
    stack.template.add("Dashboard", "AWS::CloudWatch::Dashboard", {"DashboardBody": sub(body)})


def _chart(title: str, statistic: str, metrics: list[list[Any]]) -> str:
    """JSON with a metric on each line, which `json.dumps` would spread over six."""
    lines = ",\n".join(f"      {json.dumps(metric)}" for metric in metrics)
    return (
        '  {"type": "metric", "width": 12, "height": 6, "properties": {\n'
        f'    "title": "{title}", "stat": "{statistic}", "region": "${{AWS::Region}}",\n'
        f'    "metrics": [\n{lines}\n    ]}}}}'
    )
