"""The `shell` node."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

from tidegate.events.exact_json import as_text
from tidegate.workflows.nodes.child_pool import run_in_child
from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES, NodeError, Outcome, Succeeded
from tidegate.workflows.nodes.shell.script import Slot, prepare_script, views_in
from tidegate.workflows.nodes.shell.shebang import interpreter_of
from tidegate.workflows.nodes.supervision import Supervisor

_WHOLE_NUMBER = re.compile(r"([+-]?)([0-9]{1,19})")


def start(supervisor: Supervisor) -> Outcome:
    scope = supervisor.attempt.scope
    script, slots = prepare_script(str(supervisor.attempt.node.shell), scope.params)
    with supervisor.scratch() as folder:
        files = _view_files(supervisor, views_in(slots), folder)
        scope = replace(scope, views=files)
        prelude = "".join(
            _assignment(slot, as_text(scope.value(slot.reference)), folder) for slot in slots
        )
        path = folder / f"{supervisor.attempt.name}.sh"
        # On the script's first line, so that bash's line numbers are the user's.
        path.write_text(prelude + script, encoding="utf-8")
        command = [*interpreter_of(script).command, str(path)]
        task = {"command": command, "output_max_bytes": OUTPUT_MAX_BYTES}
        return Succeeded(run_in_child(supervisor, "shell:run", task))


def _view_files(supervisor: Supervisor, views: list[str], folder: Path) -> dict[str, str]:
    """A Parquet file of each. It is named by its number, since a view may have any name."""
    files = {name: folder / f"view-{number}.parquet" for number, name in enumerate(views, 1)}
    for name, path in files.items():
        from tidegate.workflows.nodes.reads import write_parquet

        write_parquet(supervisor, name, path)
    return {name: str(path) for name, path in files.items()}


def _assignment(slot: Slot, value: str, folder: Path) -> str:
    """Bash that sets the slot's variable. A file holds more than an environment string can."""
    if slot.arithmetic:
        # Anything else leaves it unset, which stops the script where it is used.
        number = _WHOLE_NUMBER.fullmatch(value)
        return f"{slot.variable}={int(number[0])}; " if number else ""
    if "\0" in value:
        raise NodeError(
            f"{slot.reference.text} holds a NUL character, which bash cannot; use a `python` node"
        )
    file = folder / slot.variable
    file.write_bytes(value.encode(errors="replace") + b"\0")
    return f"IFS= LC_ALL=C read -r -d '' {slot.variable} < {shlex.quote(str(file))}; "
