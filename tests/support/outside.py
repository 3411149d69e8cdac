"""What tests need from outside the repository: public data, and installed programs."""

import os
import shutil
import socket
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
TOOLS = REPOSITORY / ".tools"


def shared(path):
    """A file of the public test data, which is kept beside the repository."""
    found = REPOSITORY.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"the public test data ({path}) is not here", allow_module_level=True)
    return found


def missing(what):
    """Skip on a laptop; fail in CI, which installs everything."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed, and .ci/install should have done that")
    pytest.skip(f"{what} is not installed; .ci/install does that")


def program(name):
    """The path of a program in one of the `.tools` environments, or on the PATH."""
    folders = [*map(str, sorted(TOOLS.glob("*/bin"))), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
