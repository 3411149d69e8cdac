"""Makes a new project from the shipped example."""

import re
from pathlib import Path

from tidegate.errors import UsageError
from tidegate_ops.project_file import PROJECT_FILE

_EXAMPLE = Path(__file__).parent / "example"
_EXAMPLE_FILES = (PROJECT_FILE, "jobs.py", "orders.jsonl")
_IGNORED = ".aws-sam/\n.tidegate/\n__pycache__/\n"
_NAME_MAX_CHARACTERS = 24


def copy_example(root: Path, name: str) -> None:
    if taken := [file for file in _EXAMPLE_FILES if (root / file).exists()]:
        raise UsageError(f"{root / taken[0]} already exists; name a new or empty folder")
    files = {file: (_EXAMPLE / file).read_text(encoding="utf-8") for file in _EXAMPLE_FILES}
    files[PROJECT_FILE] = files[PROJECT_FILE].replace("name: shop", f"name: {name}", 1)
    if not (root / ".gitignore").exists():
        files[".gitignore"] = _IGNORED
    try:
        root.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (root / file).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{root} cannot be written ({error.strerror}); name another") from None


def project_name(root: Path) -> str:
    """The folder's name, as far as a project's name allows."""
    words = re.findall("[a-z][a-z0-9]*", root.resolve().name.lower())
    return "-".join(words)[:_NAME_MAX_CHARACTERS].rstrip("-") or "shop"
