"""Every check, in order. To add one, write a generator of findings and name it here."""

from collections.abc import Callable

from tidegate.errors import UnavailableError
from tidegate_ops.doctor import (
    account,
    brokers,
    deployed,
    limits,
    probe,
    resources,
    secrets,
    tables,
)
from tidegate_ops.doctor.findings import NotChecked, Report, Results, attempt
from tidegate_ops.doctor.target import Deployed, Target

_UNREACHED = NotChecked("the account cannot be reached")

BEFORE: dict[str, Callable[[Target], Results]] = {
    "stack": account.check_stack,
    "secrets": secrets.check_secrets,
    "memory": limits.check_memory,
    "concurrency": limits.check_concurrency,
    "brokers": brokers.check_brokers,
    "resources": resources.check_resources,
    "tables": tables.check_tables,
}

AFTER: dict[str, Callable[[Deployed], Results]] = {
    "mappings": deployed.check_mappings,
    "tick": deployed.check_tick,
    "alarms": deployed.check_alarms,
    "alerts": deployed.check_alerts,
    "lag": deployed.check_lag,
    "pipes": deployed.check_pipes,
    "stranded": deployed.check_stranded,
    "probe": probe.check_probe,
}


def check_before(target: Target) -> Report:
    """It only reads."""
    report = Report()
    report.add("sam", account.check_sam())
    report.add("credentials", account.check_credentials(target))
    is_reached = "credentials" in report.passed
    for name, check in BEFORE.items():
        report.add(name, attempt(check(target)) if is_reached else [_UNREACHED])
    return report


def check_all(target: Target) -> Report:
    report = check_before(target)
    stack = _deployed(target) if "credentials" in report.passed else _UNREACHED
    for name, check in AFTER.items():
        report.add(name, attempt(check(stack)) if isinstance(stack, Deployed) else [stack])
    return report


def _deployed(target: Target) -> Deployed | NotChecked:
    try:
        if target.described and target.described.is_busy:
            return NotChecked("the stack is being changed")
        if target.described and target.found:
            return Deployed(target, target.described, target.found)
    except UnavailableError as error:
        return NotChecked(str(error))
    return NotChecked("the stack is not deployed")
