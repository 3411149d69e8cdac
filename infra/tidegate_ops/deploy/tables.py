"""What `deploy`, `destroy` and `doctor` need to know of a stack's Glue database and tables."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from tidegate.backends.aws.catalog import own_database
from tidegate.backends.aws.clients import Clients, as_outage
from tidegate.backends.ports import CatalogEntry, MissingObjectError, RefusedError
from tidegate.errors import TidegateError, UnavailableError
from tidegate.lake.paths import TABLE_PREFIX
from tidegate.project.model import Project
from tidegate.project.sinks import Sink
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.catalog import writer_state
from tidegate_ops.deploy import stacks
from tidegate_ops.deploy.existence import BUCKET, DATABASE, Store
from tidegate_ops.deploy.stacks import Found, Resource
from tidegate_ops.deploy.template.tables import DATABASE_ID, database_mark


def makes_database(clients: Clients, project: Project, stack: str) -> bool:
    """Whether the template has the database. CloudFormation cannot make one that was retained."""
    name = own_database(project.name, stack)
    described = stacks.describe_stack(clients, project, stack)
    if described and _has_database(stacks.resources_of(clients, described)):
        return True
    if _is_marked(clients, project.name, stack):
        return False
    if DATABASE.has(clients, name):
        raise TidegateError(
            f"the Glue database {name} exists, and stack {stack} did not make it; give the stack "
            f"another name, or name each table with a database of yours, as in `table: {name}.NAME`"
        )
    return True


def _has_database(made: Iterable[Resource]) -> bool:
    return any(each.logical_id == DATABASE_ID for each in made)


def _is_marked(clients: Clients, project: str, stack: str) -> bool:
    """Whether the database exists, and a stack of this very name made it."""
    reply = DATABASE.describe(clients, own_database(project, stack))
    parameters = reply["Database"].get("Parameters", {}) if reply else {}
    return database_mark(project, stack).items() <= parameters.items()


def in_own_database(clients: Clients, stack: Found, made: Iterable[Resource]) -> list[Store]:
    """Its tables, and then itself. It may have left the template with the project's last table."""
    project = stack.rt.project.name
    database = own_database(project, stack.rt.stack)
    try:
        if not _is_marked(clients, project, stack.rt.stack):
            return []
    except UnavailableError:
        if _has_database(made):
            raise
        return []  # whoever has no tables needs no permission for Glue
    pages = clients.general("glue").get_paginator("get_tables")
    with as_outage(f"database {database}"):
        names = pages.paginate(DatabaseName=database).search("TableList[].Name")
        listed = [Store("glue-table", f"{database}.{name}") for name in names]
    return [*listed, Store("database", database)]


def in_other_databases(clients: Clients, stack: Found) -> Iterator[tuple[Store, bool]]:
    """The stack's tables in the user's databases, each with whether its files are in the lake."""
    lake = f"s3://{stack.outputs.get('LakeBucket')}/"
    for name in (name for name in stack.rt.project.tables if "." in name):
        with suppress(UnavailableError):
            if (entry := stack.rt.catalog.get(name)) and made_by(clients, stack.rt, name, entry):
                yield Store("glue-table", name), entry.metadata_location.startswith(lake)


def made_by(clients: Clients, rt: Runtime, name: str, entry: CatalogEntry) -> bool:
    """Whether the stack's writer would take the table for its own."""
    from tidegate.tables.table import OWNER, load, owner_of, place_of

    location = entry.metadata_location
    # An earlier stack's table may have outlived its bucket or its files.
    if f"/{TABLE_PREFIX}" in location and BUCKET.has(clients, place_of(location)[0]):
        with suppress(MissingObjectError):
            table = load(rt, name)
            return table is not None and table.metadata.properties.get(OWNER) == owner_of(rt)
    return False


def refuse_table_changes(rt: Runtime, project: Project, held: Collection[str]) -> None:
    """`rt` has the deployed project. `held` names its parts that have pending data."""
    for name, sink in project.sinks.items():
        if clash := _kind_clash(rt, name, sink, held):
            raise TidegateError(f"sink {name}: {clash}")
        if sink.table and (setting := _changed_setting(rt, sink.table, sink)):
            raise TidegateError(
                f"sink {name}: table {sink.table} was written with another `{setting}`; put that "
                "back, or give the sink and its table new names, which starts an empty table"
            )


def _kind_clash(rt: Runtime, name: str, sink: Sink, held: Collection[str]) -> str | None:
    """Views and manifests of one sink cannot span objects and a table."""
    before, current = rt.project.sinks.get(name), writer_state(rt, name)
    was_table = bool(before.table if before else current.first_table)
    has_begun = current.delivered or (before and (current.calendar or f"sink:{name}" in held))
    if not has_begun or was_table == bool(sink.table):
        return None
    old, new = ("table", "path") if was_table else ("path", "table")
    return (
        f"the sink has records or sealed periods in a {old}, so it cannot go on in a {new}; "
        f"put its `{old}` back, or give the sink a new name"
    )


def _changed_setting(rt: Runtime, name: str, sink: Sink) -> str | None:
    """A table's rows were merged by one key, and its files stay in one bucket."""
    from tidegate.sinks.tables.destination import key_of
    from tidegate.tables.table import SINK, load_own

    # `doctor` tells of a table that is not the stack's.
    with suppress(RefusedError, MissingObjectError):
        if (table := load_own(rt, name)) and SINK in table.metadata.properties:
            if table.home[0].locate("") != rt.objects.bucket(sink.bucket).locate(""):
                return "bucket"
            if table.metadata.current and key_of(table) != sorted(sink.key):
                return "key"
    return None
