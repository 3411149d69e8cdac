"""Lambda's limits on an account, which start low on a new one."""

import re

from tidegate.connectors.connector import connector_of
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.template.stack import FUNCTION
from tidegate_ops.doctor.findings import Finding, NotChecked, Results
from tidegate_ops.doctor.target import Target

_USUAL_CONCURRENCY = 1000
_CONCURRENCY_QUOTA = "L-B99A9384"
# One each for intake, delivery, the sink writer, steps and the tick.
_OTHER_INVOCATIONS = 5

_LOWEST_CAP_MB = 512
_NEW_ACCOUNT_CAP_MB = 3008
_FUNCTIONS_READ_MAX = 500
_REFUSED_MEMORY = re.compile(r"MemorySize.*less than or equal to (\d+)")


def check_memory(target: Target) -> Results:
    """No API gives this limit, so it is inferred, and never stops a deployment."""
    functions = target.template.of_type(FUNCTION)
    sizes = {name: int(properties["MemorySize"]) for name, properties in functions.items()}
    most_mb = max(sizes.values())
    if most_mb <= _LOWEST_CAP_MB or _has_function_of(target, most_mb):
        return
    is_new = _limits(target)["ConcurrentExecutions"] < _USUAL_CONCURRENCY
    refused = _REFUSED_MEMORY.search(target.failure)
    if refused and most_mb > (cap_mb := int(refused[1])):
        why = f"Lambda refused more than {cap_mb:,}MB at the last deployment"
    elif is_new and most_mb > (cap_mb := _NEW_ACCOUNT_CAP_MB):
        why = f"this account has a new one's concurrency, and those allow at most {cap_mb:,}MB"
    else:
        if not refused and (is_new or most_mb > _NEW_ACCOUNT_CAP_MB):
            cap_mb = _LOWEST_CAP_MB if is_new else _NEW_ACCOUNT_CAP_MB
            yield NotChecked(
                f"AWS does not tell an account's limit, and some allow only {cap_mb:,}MB; "
                f"if Lambda refuses {most_mb:,}MB, {_lower(sizes, cap_mb)}"
            )
        return
    problem = f"the stack asks for functions of {most_mb:,}MB, but {why}"
    yield Finding(problem, _lower(sizes, cap_mb))


def _has_function_of(target: Target, size_mb: int) -> bool:
    pages = target.client("lambda").get_paginator("list_functions")
    listed = pages.paginate(PaginationConfig={"MaxItems": _FUNCTIONS_READ_MAX})
    return any(each >= size_mb for each in listed.search("Functions[].MemorySize"))


def _lower(sizes: dict[str, int], cap_mb: int) -> str:
    settings = {
        "runtime.sink_memory" if name == "SinkFunction" else "runtime.memory"
        for name, size_mb in sizes.items()
        # The repair function has the size of one of the others.
        if size_mb > cap_mb and name != "RepairFunction"
    }
    return f"set {' and '.join(sorted(settings))} to {cap_mb}MB, or ask AWS Support for more"


def check_concurrency(target: Target) -> Results:
    # Beside pushes, a poller reads only the past. Every other poll goes on for good.
    pipes = usage.polled_pipes(target.project).values()
    polled = sum(connector_of(pipe.source).arrives_by == "poller" for pipe in pipes)
    # A replay or an erase holds one for as long as it runs.
    limits, needed = _limits(target), polled + _OTHER_INVOCATIONS + usage.can_repair(target.project)
    if (free := limits["UnreservedConcurrentExecutions"]) < needed:
        wanted = max(limits["ConcurrentExecutions"], _USUAL_CONCURRENCY) + needed
        command = target.aws(
            *("service-quotas", "request-service-quota-increase", "--service-code", "lambda"),
            *("--quota-code", _CONCURRENCY_QUOTA, "--desired-value", str(wanted)),
        )
        yield Finding(
            f"the account has {free} unreserved concurrent invocations, and the stack needs "
            f"{needed}, of which its polled pipes hold {polled} for good",
            f"ask for more with {command}",
        )


def _limits(target: Target) -> dict[str, int]:
    return dict(target.client("lambda").get_account_settings()["AccountLimit"])
