"""What Iceberg tables add to a template: the stack's Glue database, and each function's grants."""

from collections.abc import Iterable, Iterator

from tidegate.backends.aws.catalog import own_database, split_name
from tidegate.lake.paths import TABLE_PREFIX
from tidegate.project.model import Project
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.template import arns, grants, policy
from tidegate_ops.deploy.template.document import Row, ref
from tidegate_ops.deploy.template.policy import MANAGE, READ, Grant, allow
from tidegate_ops.deploy.template.stack import Stack

DATABASE_ID = "Database"

_PARAMETER = "MakeDatabase"
_COMMIT = "GetTable CreateTable UpdateTable"
_WORK_FILES = "tables/"


def database_mark(project: str, stack: str) -> dict[str, str]:
    """The parameter by which a stack knows its database, once CloudFormation has let go of it."""
    return {"tidegate.stack": f"{project}/{stack}"}


def needs_database(projects: Iterable[Project]) -> bool:
    return any("." not in name for project in projects for name in project.tables)


def add_database(stack: Stack) -> None:
    if not needs_database(stack.projects):
        return
    template, name = stack.template, own_database(stack.project.name, stack.name)
    template.output(DATABASE_ID, name, "The Glue database of the tables")
    if stack.facts.makes_database is False:
        return
    # Also after a rollback, since an update's functions may have committed rows by then.
    attributes = {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"}
    if stack.facts.makes_database is None:
        template.parameters[_PARAMETER] = {
            "Type": "String",
            "Default": "true",
            "AllowedValues": ["true", "false"],
            "Description": f"false if an earlier deployment has left the Glue database {name}",
        }
        template.conditions["MakesDatabase"] = {"Fn::Equals": [ref(_PARAMETER), "true"]}
        attributes["Condition"] = "MakesDatabase"
    database = {"Name": name, "Parameters": Row(database_mark(stack.project.name, stack.name))}
    properties = {"CatalogId": ref("AWS::AccountId"), "DatabaseInput": database}
    why = "Lists the Iceberg tables. Each table is made with its first rows."
    template.add(DATABASE_ID, "AWS::Glue::Database", properties, why, **attributes)


def for_sink_function(stack: Stack) -> Iterator[Grant]:
    """It writes the sinks' tables, and does the upkeep of those that nodes write too."""
    if names := [name for project in stack.projects for name in project.tables]:
        yield from _in_catalog(stack, _COMMIT, map(_with_siblings, names))
        yield from policy.lake(MANAGE, TABLE_PREFIX)
        yield from policy.state(MANAGE, _WORK_FILES)
    for sink in (sink for project in stack.projects for sink in project.sinks.values()):
        if sink.table and sink.bucket:
            yield from grants.in_bucket(sink.bucket, MANAGE, grants.table_prefix(sink.table))


def for_step_function(stack: Stack) -> Iterator[Grant]:
    for project in stack.projects:
        yield from for_reading(stack, usage.tables_used(project))
        if written := [name for name, sink in project.tables.items() if not sink]:
            yield from _in_catalog(stack, _COMMIT, written)
            yield from policy.lake(MANAGE, *map(grants.table_prefix, written))
            yield from policy.state(MANAGE, _WORK_FILES)


def for_shared_prefixes(stack: Stack) -> Iterator[Grant]:
    """On the widest prefixes, such as `sales_`, that nodes' tables have and no sink's does."""
    names = [(name, sink) for project in stack.projects for name, sink in project.tables.items()]
    own = (name for name, _ in names if "." not in name)
    prefixes = grants.shared_prefixes(own, "_", [f"{name}-" for name, sink in names if sink])
    yield from _in_catalog(stack, _COMMIT, (f"{prefix}*" for prefix in prefixes))
    yield from policy.lake(MANAGE, *(TABLE_PREFIX + prefix for prefix in prefixes))


def for_reading(stack: Stack, names: Iterable[str]) -> Iterator[Grant]:
    """Their files are granted with the lake's and the sinks' objects."""
    if names := list(map(_with_siblings, names)):
        yield from _in_catalog(stack, "GetTable", names)
        yield from policy.state(READ, _WORK_FILES)


def _with_siblings(name: str) -> str:
    """All of the stack's own database, which also holds the tables of removed sinks."""
    return name if "." in name else "*"


def _in_catalog(stack: Stack, actions: str, names: Iterable[str]) -> Iterator[Grant]:
    """Glue wants each action allowed on the table, on its database and on the catalog."""
    for name in names:
        database, table = split_name(name, own_database(stack.project.name, stack.name))
        resources = ("catalog", f"database/{database}", f"table/{database}/{table}")
        yield from allow("glue", actions, *(arns.arn("glue", each) for each in resources))
