"""Lets a deployed node run the commands that `requirements.txt` installs."""

import os
import sys
from collections.abc import Container, Mapping
from pathlib import Path

COMMANDS_FOLDER = "bin"  # in the bundle


def with_commands(environment: Mapping[str, str], declared: Container[str]) -> dict[str, str]:
    """They come before Lambda's folders, but after those that `runtime.env` has declared.

    On a laptop they are installed as any other program is, and nothing is added.
    """
    found = dict(environment)
    if not (bundle := environment.get("LAMBDA_TASK_ROOT")):
        return found
    added = {
        # Their `#!` lines ask for `python3`, which must be the one that their wheels are for.
        "PATH": [Path(bundle, COMMANDS_FOLDER), Path(sys.executable).parent],
        "PYTHONPATH": [Path(__file__).with_name("startup"), Path(bundle)],
    }
    for name, ours in added.items():
        folders = [found.get(name), *ours] if name in declared else [*ours, found.get(name)]
        found[name] = os.pathsep.join(map(str, filter(None, folders)))
    return found
