"""Whether the project's Iceberg tables can be made, or read, in the Glue catalog."""

from tidegate.backends.aws.catalog import GlueCatalog, own_database, split_name
from tidegate_ops.deploy import stacks, usage
from tidegate_ops.deploy.existence import DATABASE
from tidegate_ops.deploy.tables import made_by
from tidegate_ops.doctor.findings import Finding, Results, attempt
from tidegate_ops.doctor.target import Target


def check_tables(target: Target) -> Results:
    for name in usage.tables_used(target.project):
        yield from attempt(_check(target, name))


def _check(target: Target, name: str) -> Results:
    own = own_database(target.project.name, target.stack)
    database, table = split_name(name, own)
    is_written, found = name in target.project.tables, target.found
    if not DATABASE.has(target.clients, database):
        # The stack makes its own, but only once.
        if "." in name or (found and "Database" in found.outputs):
            command = target.aws("glue", "create-database", "--database-input", f"Name={database}")
            region = stacks.region_of(target.clients)
            yield Finding(
                f"the Glue database {database} does not exist in {region}",
                f"run {command}" + (", or mend its name in the project" if "." in name else ""),
            )
        return
    entry = GlueCatalog(target.clients, own).get(name)
    if not is_written and not (entry and entry.metadata_location):
        state = "is not an Iceberg table" if entry else "does not exist"
        yield Finding(f"a node reads table {name}, which {state}", "mend its name in the project")
    elif is_written and entry and not (found and made_by(target.clients, found.rt, name, entry)):
        drop = target.aws("glue", "delete-table", "--database-name", database, "--name", table)
        yield Finding(
            f"the Glue table {database}.{table} was made by another stack or tool, so nothing "
            "will be written to it",
            f"give `table` another name; or, if that one is of no more use, run {drop}",
        )
