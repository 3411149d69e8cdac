"""The project that a stack runs, kept where an operator's commands can read it."""

from tidegate.backends import stored
from tidegate.backends.ports import MissingObjectError, ObjectStore
from tidegate.events import exact_json
from tidegate.journal import watchlist
from tidegate.project.model import Project
from tidegate.runtime.invocation import Runtime

_KEY = "settings/deployed"


def reconcile(rt: Runtime) -> None:
    """The tick calls this for a changed project, so that a plain `sam deploy` is seen too."""
    if not rt.is_local:
        try:
            before = read_project(rt.objects)
        except stored.TooNewError:
            before = None  # after a downgrade; workers still report what they cannot move
        watchlist.reconcile(rt, before)
        project = _with_zstd_suffix(rt.project.without_webhook_url(), ".zst")
        # A crash just after this leaves the record right, and the next tick writes it again.
        rt.objects.state.put(_KEY, stored.encode(exact_json.dumps(project.stored())))


def read_project(objects: ObjectStore) -> Project | None:
    """None until the first tick or `tidegate deploy` has ended."""
    try:
        text = stored.decode(objects.state.get(_KEY), bytes)
    except MissingObjectError:
        return None
    try:
        return _with_zstd_suffix(Project.model_validate(exact_json.loads(text)), ".zstd")
    except ValueError:
        raise stored.TooNewError(
            "the stack's project has settings that this Tidegate does not know; upgrade Tidegate"
        ) from None


def _with_zstd_suffix(project: Project, default: str) -> Project:
    """Fills in the default suffix. A stored project that lacks it is of a stack writing `.zstd`."""
    document = project.stored()
    for name, sink in project.sinks.items():
        if (sink.format, sink.compression, sink.suffix) == ("jsonl", "zstd", None):
            document["sinks"][name]["suffix"] = default
    return Project.model_validate(document)
