"""What stacks are called."""

import re

from tidegate.errors import UsageError
from tidegate.runtime.invocation import LOCAL_STACK

# The stack of a template that `synth` writes without --stack.
DEFAULT_STACK = "dev"


def check_stack_name(name: str) -> None:
    if name == LOCAL_STACK:
        raise UsageError("`local` is this machine, not a stack; leave out --stack, or rename it")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,49}", name):
        raise UsageError(f"{name!r} cannot name a stack; use at most 50 letters, digits, _ and -")


def cloudformation_name(project: str, stack: str) -> str:
    return f"tidegate-{project}-{stack}".replace("_", "-")
