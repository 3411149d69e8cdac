"""What each kind of work may do to the resources that the project file names."""

from collections.abc import Iterable, Iterator, Sequence

from tidegate.lake.paths import (
    INVALID_PREFIX,
    MANIFEST_PREFIX,
    RESERVED_PREFIXES,
    TABLE_PREFIX,
    parse_template,
)
from tidegate.project.model import Project
from tidegate.project.nodes import AthenaJob, Job
from tidegate.project.source_types.payloads import Registry
from tidegate.project.transforms import DynamoDbTable
from tidegate.project.values import within
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.connectors import deployment_of
from tidegate_ops.deploy.template import arns
from tidegate_ops.deploy.template.places import Places, place_of
from tidegate_ops.deploy.template.policy import MANAGE, READ, Grant, allow, lake


def for_lookups(transforms: object) -> Iterator[Grant]:
    for table in within(transforms, DynamoDbTable):
        named = arns.named("dynamodb", "table/", table.dynamodb)
        yield from allow("dynamodb", "GetItem DescribeTable", named)


def for_registries(registries: Iterable[Registry]) -> list[Grant]:
    """A frame names no registry or schema, and for such a call Glue takes no narrower resource."""
    uses_glue = any(each.is_glue for each in registries)
    return allow("glue", "GetSchemaVersion", "*") if uses_glue else []


def for_targets(project: Project) -> Iterator[Grant]:
    for address in usage.destinations(project):
        yield from deployment_of(address).grants
    for pipe in project.pipes.values():
        for target in pipe.to:
            if target.function and target.function.startswith("arn:"):
                yield from allow("lambda", "InvokeFunction", target.function)


def for_sinks(project: Project, actions: str) -> Iterator[Grant]:
    for name, sink in project.sinks.items():
        if sink.bucket and sink.table:
            beside = (f"{MANIFEST_PREFIX}{name}/", f"{INVALID_PREFIX}{name}/")
            for prefix in (table_prefix(sink.table), *beside):
                yield from in_bucket(sink.bucket, actions, prefix)
        elif sink.bucket:
            # The whole bucket: after an edit of `path`, older records keep the old one.
            yield from in_bucket(sink.bucket, actions, "")


def for_repairs(projects: Iterable[Project], earlier: Places) -> Iterator[Grant]:
    """What only a replay or an erase may delete. A table's own files go with its upkeep."""
    sinks = [each for project in projects for each in project.sinks.items()]
    for name, sink in sinks:
        yield from in_bucket(sink.bucket, MANAGE, f"{INVALID_PREFIX}{name}/")
        if not sink.table:
            yield from in_bucket(sink.bucket, MANAGE, place_of(sink).pattern)
    for name, places in earlier.items():
        for place in places:
            yield from in_bucket(place.bucket, MANAGE, f"{INVALID_PREFIX}{name}/")
            yield from in_bucket(place.bucket, MANAGE, place.pattern)


def table_prefix(table: str) -> str:
    """A random id follows. No table's name has a `-`, so no other table's keys start with this."""
    return f"{TABLE_PREFIX}{table}-"


def for_nodes(project: Project) -> Iterator[Grant]:
    for node in usage.nodes_of(project):
        if node.lambda_arn:
            function = arns.named("lambda", "function:", node.lambda_arn)
            yield from allow("lambda", "InvokeFunction", function)
        if node.job:
            yield from _for_job(node.job)
        awaited = node.wait_for.object if node.wait_for else None
        for path in [awaited, *node.read.values()]:
            if isinstance(path, str) and path.startswith("s3://"):
                yield from _at_path(path, READ)
        if node.directory:
            yield from _at_path(node.directory, MANAGE)


def for_shared_directories(projects: Sequence[Project], earlier: Places) -> list[Grant]:
    """On the lake's widest directories that hold nodes' results, and no sink's objects."""
    sinks = (sink for project in projects for sink in project.sinks.values() if not sink.table)
    places = [*map(place_of, sinks), *(place for each in earlier.values() for place in each)]
    taken = [parse_template(place.path).fixed_prefix for place in places if not place.bucket]
    nodes = (node for project in projects for node in usage.nodes_of(project))
    paths = (_fixed_part(node.directory) for node in nodes if node.directory)
    directories = (path.lstrip("/") for path in paths if not path.startswith("s3://"))
    return lake(MANAGE, *shared_prefixes(directories, "/", [*taken, *RESERVED_PREFIXES]))


def shared_prefixes(names: Iterable[str], separator: str, taken: Sequence[str]) -> list[str]:
    """Of each name, the shortest start that ends in `separator` and meets none of `taken`."""
    found = set()
    for name in names:
        starts = (name[: at + 1] for at, letter in enumerate(name) if letter == separator)
        free = (s for s in starts if not any(s.startswith(t) or t.startswith(s) for t in taken))
        found.add(next(free, ""))
    return sorted(found - {""})


def _for_job(job: Job) -> Iterator[Grant]:
    if job.athena:
        yield from _for_athena(job.athena)
    if job.glue:
        actions = "StartJobRun GetJobRun GetJobRuns BatchStopJobRun"
        yield from allow("glue", actions, arns.arn("glue", f"job/{job.glue.name}"))
    if job.batch:
        definition = job.batch.definition
        yield from allow(
            "batch",
            "SubmitJob",
            arns.named("batch", "job-queue/", job.batch.queue),
            arns.named("batch", "job-definition/", definition),
            arns.named("batch", "job-definition/", f"{definition}:*"),
        )
        yield from allow("batch", "TerminateJob", arns.arn("batch", "job/*"))
        yield from allow("batch", "ListJobs DescribeJobs", "*")
    if job.stepfunctions:
        machine = job.stepfunctions.arn
        prefix, _, name = machine.partition(":stateMachine:")
        executions = f"{prefix}:execution:{name.partition(':')[0]}:*"
        yield from allow("states", "StartExecution", machine)
        yield from allow("states", "DescribeExecution StopExecution", executions)


def _for_athena(job: AthenaJob) -> Iterator[Grant]:
    """Athena reads as its caller. Other databases and buckets are for `runtime.policies`."""
    database = job.database or "default"
    actions = "StartQueryExecution GetQueryExecution StopQueryExecution"
    yield from allow("athena", actions, arns.arn("athena", f"workgroup/{job.workgroup}"))
    catalog = ["catalog", f"database/{database}", f"table/{database}/*"]
    yield from allow(
        "glue",
        "GetDatabase GetTable GetTables GetPartition GetPartitions BatchGetPartition",
        *(arns.arn("glue", resource) for resource in catalog),
    )
    if job.output:
        bucket = job.output.removeprefix("s3://").partition("/")[0]
        yield from _at_path(job.output, f"{MANAGE} ListMultipartUploadParts")
        yield from allow("s3", "GetBucketLocation", arns.s3(bucket))


def _fixed_part(path: str) -> str:
    """Up to its first variable or wildcard."""
    return min((path.partition(mark)[0] for mark in "$*?[{"), key=len)


def _at_path(path: str, actions: str) -> Iterable[Grant]:
    """On a path in the lake or at `s3://`."""
    fixed = _fixed_part(path)
    if not path.startswith("s3://"):
        return lake(actions, fixed.lstrip("/"))
    bucket, _, prefix = fixed.removeprefix("s3://").partition("/")
    return in_bucket(bucket, actions, prefix)


def in_bucket(bucket: str | None, actions: str, prefix: str) -> list[Grant]:
    """None is the lake."""
    if not bucket:
        return lake(actions, prefix)
    objects = allow("s3", actions, arns.s3(f"{bucket}/{prefix}*"))
    return objects + allow("s3", "ListBucket", arns.s3(bucket))
