"""A failure is stored without its credentials, so a redrive cannot judge it by them."""

from collections.abc import Iterable
from typing import Any

from tidegate.events.paths import compile_path
from tidegate.events.patterns import pattern_fields
from tidegate.events.templates import lookups_in
from tidegate.pipes.parcels import Failure
from tidegate.project.pipes import Pipe


def why_unfit(pipe: Pipe, failure: Failure, redacted: set[str], reached: set[str]) -> str:
    """Why what the stages made of the record may differ from what the real values would give.

    `reached` names the targets that it got to. Empty if the result can be trusted.
    """
    if not redacted:
        return ""
    paths = [pipe.dedupe.key] if pipe.dedupe and failure.needs_dedupe else []
    for step in pipe.transform:
        paths += [step.enrich.key] if step.enrich else []
        paths += [step.mask.path] if step.mask and step.mask.method != "redact" else []
        paths += [path.text for path in lookups_in(step.map.to)] if step.map else []
    read = _last_names(compile_path(path).steps or () for path in paths)
    wanted = [target for target in pipe.to if failure.target in ("", target.name)]
    patterns = [target.when for target in wanted if target.name not in reached]
    for pattern in [*patterns, None if reached else pipe.filter]:
        read |= _last_names(pattern_fields(pattern)) if isinstance(pattern, dict) else set()
    if names := redacted & read:
        return _explained(names, "reads")
    if not reached and any(step.python for step in pipe.transform):
        return _explained(redacted, "drops it, and its Python may read")
    return ""


def _last_names(paths: Iterable[tuple[Any, ...]]) -> set[str]:
    return {steps[-1] for steps in paths if steps}


def _explained(names: set[str], verb: str) -> str:
    return (
        f"the pipe {verb} {', '.join(sorted(names))}, which a failure keeps only as [REDACTED]; "
        "take that out of the pipe while you redrive"
    )
