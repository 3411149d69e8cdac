"""What the designer takes from the table of node kinds."""

from tidegate.loader.tree import Value
from tidegate.project.node_kinds import KINDS

# The page makes its palette and its forms from this.
SERVED_KINDS = {
    key: {"summary": kind.summary, "settings": {k: s._asdict() for k, s in kind.settings.items()}}
    for key, kind in KINDS.items()
}


def kind_of(node: Value) -> str:
    """Empty for a node that has none yet."""
    return next((key for key in node.entries if key in KINDS), "")
