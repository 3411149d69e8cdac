"""The files with which plain `sam build`, `sam deploy` and `sam local invoke` work."""

import json
import re
from pathlib import Path

from tidegate.backends.clocks import WallClock
from tidegate.errors import TidegateError, UsageError
from tidegate.project.model import Project
from tidegate_ops.deploy.names import DEFAULT_STACK, cloudformation_name
from tidegate_ops.deploy.samples import sample_events
from tidegate_ops.deploy.template.history import History, read_history
from tidegate_ops.deploy.template.stack import MAKEFILE_FOLDER, Facts
from tidegate_ops.deploy.template.synthesis import BANNER, TEMPLATE_FILE, synthesize
from tidegate_ops.project_file import load_project

SAMCONFIG_FILE = "samconfig.toml"
MAKEFILE = f"{MAKEFILE_FOLDER}/Makefile"
SAMPLES_FOLDER = "events"

_MAKEFILE_TEXT = """\
# `sam build` runs this from the project's folder, once for each function.
TIDEGATE ?= $(firstword $(wildcard .venv/bin/tidegate) tidegate)
STACK := $(shell sed -n 's/^ *TIDEGATE_STACK: //p' template.yaml | tr -d '\\r')

build-%:
\t$(TIDEGATE) build --stack $(STACK) --out "$(ARTIFACTS_DIR)"
"""

_SAMCONFIG_TEXT = """\
{banner}
version = 0.1

[default.global.parameters]
{target}

# SAM cannot see when the project has changed, so it must not keep an old build.
[default.build.parameters]
cached = false

[default.deploy.parameters]
capabilities = "CAPABILITY_IAM"
resolve_s3 = true
fail_on_empty_changeset = false

[default.validate.parameters]
lint = true
"""
_SAMCONFIG_BANNER = (
    "# `tidegate synth` keeps this in step with template.yaml. Delete this line to own it."
)


def write_deployment_files(root: Path) -> None:
    """For a new project's folder."""
    project = load_project(root)
    write_files(root, deployment_files(root, project, DEFAULT_STACK) | sample_files(root, project))


def deployment_files(root: Path, project: Project, stack: str) -> dict[str, str]:
    """The text of each, by its path in the project's folder."""
    target = {"stack_name": cloudformation_name(project.name, stack)}
    if settings := project.stacks.get(stack):
        target |= settings.model_dump(include={"region", "profile"}, exclude_none=True)
    lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in target.items())
    facts = Facts(root, WallClock().now_ms(), _history_in(root, stack))
    return {
        TEMPLATE_FILE: synthesize(project, stack, facts=facts).text(BANNER),
        SAMCONFIG_FILE: _SAMCONFIG_TEXT.format(banner=_SAMCONFIG_BANNER, target=lines),
        MAKEFILE: _MAKEFILE_TEXT,
    }


def _history_in(root: Path, stack: str) -> History | None:
    """What the template that is about to be overwritten says of this stack's mappings."""
    path, nothing = root / TEMPLATE_FILE, History(stack, is_certain=False)
    if not (path.is_file() and _is_ours(path, BANNER)):
        return nothing
    try:
        found = read_history(path.read_text(encoding="utf-8-sig"))
    except (TidegateError, UnicodeDecodeError):
        raise UsageError(
            f"{path} is damaged, and it records the stack's mappings; "
            "restore it, or delete it if the stack has no Kafka, Kinesis or Amazon MQ source"
        ) from None
    if found.stack == stack:
        return found
    # Where one stack has a mapping at LATEST, its siblings may too.
    return None if any(each.start_s == 0 for each in found.mappings) else nothing


def sample_files(root: Path, project: Project) -> dict[str, str]:
    samples = sample_events(project, synthesize(project, DEFAULT_STACK, facts=Facts(root)))
    return {
        f"{SAMPLES_FOLDER}/{function}.json": json.dumps(event, indent=2) + "\n"
        for function, event in samples.items()
    }


def update_files(root: Path, files: dict[str, str]) -> list[str]:
    """Write `deployment_files`, but for those that the user has taken over. Returns their names."""
    if not _is_ours(root / TEMPLATE_FILE, BANNER):
        raise UsageError(
            f"{root / TEMPLATE_FILE} was not written by Tidegate; move it away, and try again"
        )
    marks = {TEMPLATE_FILE: BANNER, SAMCONFIG_FILE: _SAMCONFIG_BANNER}
    ours = {name: text for name, text in files.items() if _is_ours(root / name, marks.get(name))}
    write_files(root, ours)
    return list(ours)


def _is_ours(path: Path, mark: str | None) -> bool:
    return not path.is_file() or (mark is not None and mark.encode() in path.read_bytes())


def is_deployment_file(path: Path) -> bool:
    name = path.as_posix()
    is_sample = re.fullmatch(rf"{SAMPLES_FOLDER}/\w+(Function|Consumer)\.json", name) is not None
    return is_sample or name in (TEMPLATE_FILE, SAMCONFIG_FILE, MAKEFILE)


def write_files(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        try:
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
        except OSError as error:
            raise TidegateError(f"{root / name} cannot be written: {error.strerror}") from None
