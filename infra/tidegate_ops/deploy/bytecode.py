"""Compiles a bundle ahead of time. Lambda's disk is read-only, so it would on every cold start."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tidegate_ops.deploy.template.synthesis import PYTHON_VERSION

_CACHE_TAG = f"cpython-{PYTHON_VERSION.replace('.', '')}"


def find_lambda_python() -> str | None:
    """An interpreter of Lambda's version: only that can write its bytecode."""
    if sys.implementation.cache_tag == _CACHE_TAG:
        return sys.executable
    ask = ["-I", "-c", "import sys; print(sys.implementation.cache_tag)"]
    for candidate in _candidates():
        with suppress(OSError, subprocess.TimeoutExpired):
            answer = subprocess.run([candidate, *ask], capture_output=True, text=True, timeout=30)
            if answer.stdout.strip() == _CACHE_TAG:
                return candidate
    return None


def compile_folder(python: str, folder: Path) -> None:
    """A file that does not compile is left as it is: some wheels ship such files as data."""
    # A zip rounds its files' times, which would make bytecode that is checked by time stale.
    options = ["-qq", "-j", "0", "--invalidation-mode", "unchecked-hash"]
    as_deployed = ["-s", str(folder), "-p", "/var/task"]
    command = [python, "-I", "-m", "compileall", *options, *as_deployed, str(folder)]
    subprocess.run(command, capture_output=True, check=False)


def _candidates() -> Iterator[str]:
    """On the PATH, or where pyenv or uv keeps the versions that are not in use."""
    name = f"python{PYTHON_VERSION}"
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser() / "versions"
    for folder in (pyenv, Path("~/.local/share/uv/python").expanduser()):
        yield from map(str, sorted(folder.glob(f"*/bin/{name}"), reverse=True))
    for folder_name in os.get_exec_path():
        if found := shutil.which(name, path=folder_name):
            yield found
