"""What a check reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from tidegate.project.values import KeyPath

_CHOICES_SHOWN_MAX = 12


@dataclass(frozen=True)
class Finding:
    """Shown as `file:line: problem; fix`. A warning does not fail the check."""

    key_path: KeyPath
    problem: str
    fix: str
    warning: bool = False


Findings = Iterator[Finding]


def from_error(key_path: KeyPath, error: Exception | str) -> Finding:
    """For an error whose text is `what is wrong; how to fix it`."""
    problem, _, fix = str(error).rpartition("; ")
    return Finding(key_path, problem, fix) if problem else Finding(key_path, fix, "correct it")


def nearest(wrong: object, known: Iterable[str]) -> str | None:
    """The name among `known` that a mistyped one most likely means."""
    by_lower = {name.lower(): name for name in known}
    near = get_close_matches(str(wrong).lower()[:200], by_lower, n=1, cutoff=0.7)
    return by_lower[near[0]] if near else None


def did_you_mean(wrong: object, known: Iterable[str]) -> str | None:
    return None if (near := nearest(wrong, known)) is None else f"did you mean {near}?"


def suggest(wrong: object, known: Iterable[str], otherwise: str = "remove it") -> str:
    """The fix for a name that is not among `known`: the nearest one, or else the choices."""
    if not (names := list({name.lower(): name for name in known}.values())):
        return otherwise
    more = ", ..." if len(names) > _CHOICES_SHOWN_MAX else ""
    return did_you_mean(wrong, names) or f"use one of {', '.join(names[:_CHOICES_SHOWN_MAX])}{more}"
