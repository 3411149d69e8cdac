"""Run from the repository's root, after changing a model in `tidegate.project`."""

from pathlib import Path

from tidegate_ops.reference.page import page_text
from tidegate_ops.reference.schema import schema_text

if __name__ == "__main__":
    page = Path("docs/project-file.md")
    page.write_text(page_text(page.read_text(encoding="utf-8")), encoding="utf-8")
    Path("docs/tidegate.schema.json").write_text(schema_text(), encoding="utf-8")
