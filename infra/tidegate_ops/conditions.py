"""Mistakes in `expect` that only DuckDB's parser finds, which the loader may not import."""

from contextlib import closing

from tidegate.loader.checks.findings import Findings, from_error
from tidegate.project.model import Project
from tidegate.project.workflows import each_node
from tidegate.workflows.definition.parameters import ExpressionError
from tidegate.workflows.nodes.sql.literals import with_samples


def check_conditions(project: Project) -> Findings:
    conditions = {
        (*key_path, "expect", number): condition
        for name, workflow in project.workflows.items()
        for key_path, node in each_node(workflow.nodes, ("workflows", name))
        for number, condition in enumerate(node.expect)
        if condition.strip()
    }
    if not conditions:
        return
    # Slow to import, and most commands need neither.
    import duckdb

    from tidegate.workflows.nodes.sql.expectations import why_unparsed

    with closing(duckdb.connect(config={"threads": 1})) as database:
        for key_path, condition in conditions.items():
            try:
                why = why_unparsed(database, with_samples(condition))
            except ExpressionError:
                continue  # the loader reports it
            if why:
                yield from_error(key_path, why)
