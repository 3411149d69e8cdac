"""A built bundle, and one of its functions under Lambda's runtime emulator."""

import json
import platform
import shutil
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.outside import TOOLS, free_port, missing
from tests.support.processes import run, sealed_environment, serving
from tests.support.root_files import EXAMPLE

TIDEGATE = Path(sys.executable).with_name("tidegate")


def copy_example(folder):
    return shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))


@contextmanager
def built_bundle(root, stack="dev"):
    """The bundle of the project in `root`. It is large, so it is removed afterwards."""
    built = json.loads(run([TIDEGATE, "-C", root, "build", "--stack", stack, "--json"]).stdout)
    try:
        yield Path(built["path"])
    finally:
        shutil.rmtree(Path(built["path"]).parent)


def lambda_python():
    """Lambda's version of Python, with the runtime's client and no other library."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("a bundle runs only on Linux for x86-64")
    python = TOOLS / "runtime" / "bin" / "python"
    return python if python.exists() else missing("Lambda's runtime client")


@contextmanager
def emulated_function(bundle, handler, variables, folder):
    """Gives `invoke(event)`, which returns the reply. `sam local invoke` runs the same emulator."""
    emulators = TOOLS.glob("sam/lib/*/site-packages/samcli/local/rapid/aws-lambda-rie-x86_64")
    port = free_port()
    command = [
        next(emulators, None) or missing("sam"),
        *("--runtime-interface-emulator-address", f"127.0.0.1:{port}"),
        *("--runtime-api-address", f"127.0.0.1:{free_port()}"),
        *(lambda_python(), "-m", "awslambdaric", handler),
    ]
    own = {"LAMBDA_TASK_ROOT": str(bundle), "TMPDIR": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    url = f"http://127.0.0.1:{port}/2015-03-31/functions/function/invocations"

    def invoke(event):
        with urllib.request.urlopen(url, json.dumps(event).encode(), timeout=120) as reply:
            return json.load(reply)

    environment = sealed_environment(folder, **own, **variables)
    with serving(command, port, folder / "function.log", env=environment, cwd=bundle):
        yield invoke
