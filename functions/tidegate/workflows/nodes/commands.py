"""Lets a deployed node run the commands that `requirements.txt` installs."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

COMMANDS_FOLDER = "bin"  # in the bundle


def with_commands(environment: Mapping[str, str]) -> dict[str, str]:
    """On a laptop they are installed as any other program is, and nothing is added."""
    if not (bundle := environment.get("LAMBDA_TASK_ROOT")):
        return dict(environment)
    added = {
        # Their `#!` lines ask for `python3`, which must be the one that their wheels are for.
        "PATH": [Path(bundle, COMMANDS_FOLDER), Path(sys.executable).parent],
        "PYTHONPATH": [Path(__file__).with_name("startup"), Path(bundle)],
    }
    return {**environment} | {
        name: os.pathsep.join(map(str, filter(None, [*folders, environment.get(name)])))
        for name, folders in added.items()
    }
