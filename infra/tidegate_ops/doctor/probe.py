"""The probe through a stack's functions, queues, table and buckets. See `runtime.self_test`."""

import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import msgspec
from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError

from tidegate.backends.aws.clients import code_of
from tidegate.backends.ports import QUEUES
from tidegate.errors import UnavailableError
from tidegate.project.model import Project
from tidegate.runtime.self_test import PROBE, Answer, Request, partition_of
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.template.policy import queue_id
from tidegate_ops.doctor.findings import Finding, NotChecked, Results, attempt
from tidegate_ops.doctor.target import Deployed

_WORKERS = {f"{queue.title()}Function": queue for queue in QUEUES}
_INVOKE_TIMEOUT_S = 60
# Lambda may hold a quiet queue's batch for 20 s, and a function may have to start.
_WAIT_MAX_S = 60
# A new account runs only ten invocations at once.
_AT_ONCE = 3

# What each role may write to: its queues, the lake's work files, and a prefix of the state bucket.
_INTAKE = (("delivery", "sink"), True, "inbox/")
_USES: dict[str, tuple[tuple[str, ...], bool, str | None]] = {
    "DeliveryFunction": (("delivery", "sink", "step"), True, "failed/"),
    "SinkFunction": (QUEUES, True, "settings/"),
    "StepFunction": (("sink", "step"), False, "runs/"),
    "PollerFunction": (("sink", "poller"), False, None),
    "RepairFunction": (QUEUES, True, "repairs/"),
    "AlertsFunction": (("alerts",), False, None),
    "TickFunction": (QUEUES, False, "settings/"),
    "ApiFunction": (QUEUES, True, "failed/"),
}

# None is from a function that does not know the probe.
_Outcome = Answer | NotChecked | None


def request_for(project: Project, function: str, probe_id: str, queues: Collection[str]) -> Request:
    """`queues` are those that the stack has."""
    tasks, uses_lake, prefix = _USES.get(function, _INTAKE)
    if function == "PollerFunction" and usage.polled_pipes(project):
        tasks, uses_lake, prefix = ((*_INTAKE[0], "poller"), *_INTAKE[1:])
    return Request(probe_id, function, [q for q in tasks if q in queues], uses_lake, prefix)


def is_earlier_release(stack: Deployed) -> bool:
    request = Request(stack.rt.unique_name(), "SinkFunction", [], False, None)
    outcome = _invoke(stack, request)
    if isinstance(outcome, NotChecked):
        raise UnavailableError(outcome.reason)
    return outcome is None


def check_probe(stack: Deployed) -> Results:
    probe_id = stack.rt.unique_name()
    queues = [queue for queue in QUEUES if queue_id(queue) in stack.found.outputs]
    functions = stack.resources("Lambda::Function")
    requests = {name: request_for(stack.rt.project, name, probe_id, queues) for name in functions}
    outcomes: dict[str, _Outcome] = {}
    try:
        # An earlier release's workers take the request for an empty batch. Its other functions
        # would fail on it and trip their alarms, so they are asked only once a worker has passed.
        outcomes |= _invoke_all(stack, [requests[name] for name in functions if name in _WORKERS])
        if None in outcomes.values():
            problem = "the stack runs an earlier release of Tidegate, which cannot be probed"
            yield Finding(problem, f"upgrade it with {stack.target.tidegate('deploy')}")
            return
        others = [requests[name] for name in functions if name not in _WORKERS]
        if any(isinstance(each, Answer) and each.step != "run" for each in outcomes.values()):
            outcomes |= _invoke_all(stack, others)
        else:
            yield NotChecked("no worker answered, so the other functions were not probed")
        for name, outcome in outcomes.items():
            if isinstance(outcome, NotChecked):
                yield outcome
            elif outcome and outcome.error:
                problem = f"{name} cannot {outcome.step}: {outcome.error}"
                yield Finding(problem, _fix(stack, name, outcome))
        yield from attempt(_await_tasks(stack, probe_id, outcomes), "the queues")
    finally:
        asked = [requests[name] for name, each in outcomes.items() if isinstance(each, Answer)]
        left = _clean_up(stack, probe_id, asked) if asked else None
    if left:
        yield left


def _invoke_all(stack: Deployed, requests: list[Request]) -> dict[str, _Outcome]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        outcomes = pool.map(partial(_invoke, stack), requests)
        return {each.function: outcome for each, outcome in zip(requests, outcomes, strict=True)}


def _invoke(stack: Deployed, request: Request) -> _Outcome:
    client = stack.target.clients.general("lambda", read_timeout_s=_INVOKE_TIMEOUT_S, retry=False)
    try:
        reply = client.invoke(
            FunctionName=stack.resources("Lambda::Function")[request.function],
            Payload=msgspec.json.encode({"Records": [], PROBE: request}),
        )
        body = json.load(reply["Payload"])
    except ReadTimeoutError:
        return Answer("run", f"it timed out, with no answer in {_INVOKE_TIMEOUT_S} s")
    except (BotoCoreError, ClientError) as error:
        if isinstance(error, ClientError) and not code_of(error).startswith("AccessDenied"):
            return Answer("run", str(error))
        return NotChecked(f"{request.function}: {error}")
    if reply.get("FunctionError"):
        return Answer("run", str(body.get("errorMessage") or body))
    return msgspec.convert(body[PROBE], Answer) if PROBE in (body or {}) else None


def _fix(stack: Deployed, function: str, answer: Answer) -> str:
    aws, error = stack.target.aws, answer.error.lower()
    if "denied" in error or "not authorized" in error:
        role = stack.resources("IAM::Role").get(f"{function}Role", "")
        return (
            "undo the change to its role, whose policies "
            f"{aws('iam', 'list-role-policies', '--role-name', role)} lists, or take out the Deny "
            "in the resource's or your organization's policy"
        )
    if "timed out" in error or "timeout" in error or "could not connect" in error:
        return (
            "give its subnets a route to DynamoDB, S3, SQS and Secrets Manager, by NAT or endpoints"
        )
    if "toomanyrequests" in error:
        name = stack.resources("Lambda::Function")[function]
        reserved = aws("lambda", "get-function-concurrency", "--function-name", name)
        return f"raise the account's concurrency, or the function's own, which {reserved} shows"
    if answer.step == "run":
        return stack.read_the_log()
    return "restore what the error names, and probe again"


def _await_tasks(stack: Deployed, probe_id: str, outcomes: dict[str, _Outcome]) -> Results:
    """A worker that has failed, or whose mapping is off, is already reported and not awaited."""
    enabled = (each for each in stack.mappings.values() if each and each["State"] == "Enabled")
    invoked = set(map(stack.function_of, enabled))
    sound = {name for name, outcome in outcomes.items() if outcome == Answer()}
    awaited = {queue for name, queue in _WORKERS.items() if name in sound & invoked}
    for _ in range(_WAIT_MAX_S):
        sent = (item.key.sort.split() for item in stack.rt.table.query(partition_of(probe_id)))
        if not (late := {queue for queue, sender in sent if queue in awaited and sender in sound}):
            return
        stack.target.pause(1)
    for queue in sorted(late):
        yield Finding(
            f"a message to the {queue} queue was not worked on in {_WAIT_MAX_S} s",
            f"if `lag` and `concurrency` show no backlog, {stack.read_the_log()}",
        )


def _clean_up(stack: Deployed, probe_id: str, requests: list[Request]) -> NotChecked | None:
    """Most roles may not delete in the state bucket, so the operator does."""
    rt = stack.rt
    # These expire by themselves.
    with suppress(UnavailableError):
        rt.table.delete_many([item.key for item in rt.table.query(partition_of(probe_id))])
    try:
        rt.objects.state.delete([each.state_key for each in requests if each.state_prefix])
        rt.objects.bucket().delete([each.lake_key for each in requests if each.uses_lake])
    except UnavailableError as error:
        return NotChecked(f"a few bytes were left under .doctor/{probe_id}/: {error}")
    return None
