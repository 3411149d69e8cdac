"""Spreads a role's statements over policies of the sizes that IAM takes."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tidegate.errors import UsageError
from tidegate_ops.deploy.template.document import spelt
from tidegate_ops.deploy.template.policy import Grant, document, statements

_INLINE_MAX_CHARACTERS = 10_240  # of all of a role's inline policies together
_MANAGED_MAX_CHARACTERS = 6_144
_MANAGED_POLICIES_MAX = 10

# The longest that each reference can become. Plain SAM may give the stack any name.
_REFERENCE = re.compile(r"\$\{((?:AWS::)?[A-Za-z0-9.]+)\}")
_BUCKET_ARN_MAX = len("arn:aws-us-gov:s3:::") + 63
_LONGEST = {
    "AWS::Partition": 10,
    "AWS::Region": 16,
    "AWS::AccountId": 12,
    "AWS::StackName": 128,
    "LakeBucket.Arn": _BUCKET_ARN_MAX,
    "StateBucket.Arn": _BUCKET_ARN_MAX,
}
# A name that CloudFormation makes is the stack's, the logical id and a random ending.
_OTHER_ARN_MAX = 220


@dataclass
class Share:
    """What goes in a role's inline policies, or in one managed policy."""

    grants: list[Grant] = field(default_factory=list)
    given: list[dict[str, Any]] = field(default_factory=list)  # from `runtime.policies`

    def __add__(self, other: "Share") -> "Share":
        return Share(self.grants + other.grants, self.given + other.given)

    @property
    def characters(self) -> int:
        documents = (document(each) for each in (statements(self.grants), self.given) if each)
        return sum(map(_characters, documents))


def spread(function: str, whole: Share, attached: int) -> Sequence[Share]:
    """The inline share, then each managed policy's. The role has `attached` others already."""
    shares = [whole] if whole.characters <= _INLINE_MAX_CHARACTERS else _split(whole)
    if any(each.characters > _MANAGED_MAX_CHARACTERS for each in shares[1:]):
        raise UsageError(
            f"runtime.policies: a statement is too long for the role of {function}; "
            f"split it into statements of under {_MANAGED_MAX_CHARACTERS:,} characters"
        )
    if (needed := attached + len(shares) - 1) > _MANAGED_POLICIES_MAX:
        action, resources = Counter(each.actions[0] for each in whole.grants).most_common(1)[0]
        advice = (
            f"it has {action} on {resources:,} resources, so move some pipes or workflows "
            "to a second project"
            if Share(whole.grants).characters > _INLINE_MAX_CHARACTERS
            else "shorten or merge those of runtime.policies"
        )
        raise UsageError(
            f"the role of {function} would need {needed} managed policies, {attached} of them "
            f"named in runtime.policies, and IAM allows {_MANAGED_POLICIES_MAX}; {advice}"
        )
    return shares


def _split(whole: Share) -> list[Share]:
    # A given statement cannot be divided, so the longest gets the most room.
    parts = [Share([], [each]) for each in sorted(whole.given, key=_characters, reverse=True)]
    parts += [Share([each]) for each in sorted(whole.grants, key=lambda each: each.actions)]
    shares = [Share()]
    for part in parts:
        room = _MANAGED_MAX_CHARACTERS if shares[1:] else _INLINE_MAX_CHARACTERS
        if (grown := shares[-1] + part).characters <= room:
            shares[-1] = grown
        else:
            shares.append(part)
    return shares


def _characters(value: object) -> int:
    """At most what IAM counts: JSON with no white space, once references are resolved."""
    text = json.dumps(value, separators=(",", ":"), default=spelt)
    return len(_REFERENCE.sub(lambda name: "x" * _LONGEST.get(name[1], _OTHER_ARN_MAX), text))
