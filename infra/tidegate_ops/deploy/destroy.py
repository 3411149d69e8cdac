"""Deleting a stack: first a plan, which changes nothing, then the deletion."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tidegate.backends.aws.clients import Clients, as_outage
from tidegate.backends.aws.resources import Resources
from tidegate.backends.aws.services import secret_id
from tidegate.errors import TidegateError, UnavailableError
from tidegate.journal.log import read_head
from tidegate.operations.pipes import set_enabled
from tidegate.project.model import Project
from tidegate.runtime.invocation import Runtime
from tidegate_ops.deploy import removals, stacks, tables
from tidegate_ops.deploy.existence import Store, exists
from tidegate_ops.deploy.names import cloudformation_name
from tidegate_ops.deploy.stacks import Described, Found, Resource
from tidegate_ops.deploy.usage import secret_names

_KINDS = {"StateTable": "table", "LakeBucket": "bucket", "StateBucket": "bucket"}
_ARCHIVE = "archive/"
_PIPES_QUEUES = ("SourceQueue", "FailureQueue")
# For a request that found its pipe enabled a moment before.
_SETTLE_S = 5
_POLL_S = 3
# Lambda can take most of an hour to give up a VPC's network interfaces.
_WAIT_MAX_S = 3600
# A page has 1,000 objects or uploads.
_PAGES_MAX = 1_000_000


@dataclass(frozen=True)
class Plan:
    described: Described
    found: Found
    has_table: bool
    stores: list[Store]
    discard: Collection[str]
    spared: list[Store]  # kept even by --delete-data
    archive: str | None

    def losses(self) -> dict[str, str]:
        """What is pending now."""
        held = removals.held_in if self.has_table else removals.queued_in
        return removals.losses(held(self.found), kept=())

    def refuse_losses(self) -> dict[str, str]:
        """Returns what is pending and may be discarded."""
        lost = self.losses()
        removals.refuse_losses(
            lost,
            self.discard,
            removals.parts_of(self.found.rt.project, self.found.outputs),
            action=f"destroying {self.described.name}",
            advice="Wait until it is empty (`tidegate disable` stops new work, and "
            "`tidegate redrive` replays failed records)",
        )
        return lost


@dataclass
class Outcome:
    discarded: dict[str, str]
    late: dict[str, str]  # what came in during the deletion, and lies in what was kept
    kept: list[Store] = field(default_factory=list)
    deleted: list[Store] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # why --delete-data kept something


def plan_destroy(
    clients: Clients, root: Path, project: Project, name: str, discard: Collection[str]
) -> Plan:
    """Only reads. Raises `TidegateError` if anything is pending that `discard` omits."""
    stack = _own_stack(clients, project, name)
    made = stacks.resources_of(clients, stack)
    # Only what CloudFormation made for this stack, so never anything that the project names.
    retained = {
        each.logical_id: store
        for each in made
        if (store := _as_store(each)) and _may_exist(clients, store)
    }
    # From its resources, since a stack that failed has no outputs and may still hold data.
    ids = {logical_id: store.name for logical_id, store in retained.items()}
    table, lake, state = (ids.get(logical_id, "") for logical_id in _KINDS)
    resources = Resources(stack.outputs.get("Stack", name), stack.name, table, lake, state, {})
    outputs = ids | {f"{logical_id}Url": url for logical_id, url in ids.items()}
    found = Found(stack.name, outputs, stacks.runtime_of(clients, resources, project, root))
    names = secret_names(project, found.rt.project)
    secrets = [Store("secret", secret_id(project.name, found.rt.stack, each)) for each in names]
    stores = [*retained.values(), *(each for each in secrets if _may_exist(clients, each))]
    stores += tables.in_own_database(clients, found, made)
    spared: list[Store] = []
    for store, is_in_lake in tables.in_other_databases(clients, found):
        if store not in stores:
            (stores if is_in_lake else spared).append(store)
    archive = _archive_of(found.rt) if table and state else None
    plan = Plan(stack, found, "StateTable" in retained, stores, discard, spared, archive)
    plan.refuse_losses()
    return plan


def _archive_of(rt: Runtime) -> str | None:
    """Where it lies, if the stack has one. A pipe's parts outlast the pipe and its `archive`."""
    state = rt.objects.state
    has_archived = any(read_head(rt, pipe).value.archived_seq for pipe in rt.project.pipes)
    return state.locate(_ARCHIVE) if has_archived or any(state.list(_ARCHIVE)) else None


def _own_stack(clients: Clients, project: Project, name: str) -> Described:
    if not (stack := stacks.describe_stack(clients, project, name)):
        raise TidegateError(
            f"there is no stack {cloudformation_name(project.name, name)} in "
            f"{stacks.region_of(clients)}; check its name, and its region and profile in `stacks`"
        )
    if not stack.is_ours:
        raise TidegateError(
            f"{stack.name} is not a stack of project {project.name}, so it is left alone; "
            "destroy it from its own project's folder"
        )
    if stack.is_busy and stack.status != "DELETE_IN_PROGRESS":
        raise TidegateError(f"{stack.name} is in {stack.status}; try again when that has ended")
    return stack


def _as_store(resource: Resource) -> Store | None:
    if resource.type == "AWS::SQS::Queue" and resource.logical_id.endswith(_PIPES_QUEUES):
        return Store("queue", resource.physical_id)
    kind = _KINDS.get(resource.logical_id)
    return Store(kind, resource.physical_id) if kind else None


def _may_exist(clients: Clients, store: Store) -> bool:
    try:
        return exists(clients, *store)
    except UnavailableError:
        return True


def destroy(
    clients: Clients, plan: Plan, *, delete_data: bool, pause: Callable[[float], None] = time.sleep
) -> Outcome:
    discarded = _start_deletion(clients, plan, pause)
    _await_deletion(clients, plan, pause)
    # No function is left, but a pipe's queue still takes messages.
    late = {part: held for part, held in plan.losses().items() if part not in plan.discard}
    outcome = Outcome(discarded, late)
    if late and delete_data:
        outcome.errors.append("no data was deleted, since some came in that was not discarded")
    for store in plan.stores:
        if delete_data and not late:
            try:
                _remove(clients, store)
                outcome.deleted.append(store)
                continue
            except UnavailableError as error:
                outcome.errors.append(str(error))
        outcome.kept.append(store)
    outcome.kept += plan.spared
    return outcome


def _start_deletion(clients: Clients, plan: Plan, pause: Callable[[float], None]) -> dict[str, str]:
    """Intake stops before the last check, so that new records stay with their senders."""
    rt, stopped = plan.found.rt, []
    try:
        for pipe in rt.project.pipes if plan.has_table else ():
            if not read_head(rt, pipe).value.disabled:
                stopped.append(pipe)
                set_enabled(rt, pipe, False)
        if stopped:
            pause(_SETTLE_S)
        discarded = plan.refuse_losses()
        with as_outage(f"stack {plan.described.name}"):
            clients.general("cloudformation").delete_stack(StackName=plan.described.id)
    except BaseException:
        for pipe in stopped:
            set_enabled(rt, pipe, True)
        raise
    return discarded


def _await_deletion(clients: Clients, plan: Plan, pause: Callable[[float], None]) -> None:
    again = "and run `tidegate destroy` again; no data was deleted, and the pipes stay disabled"
    for number in range(_WAIT_MAX_S // _POLL_S):
        if not (stack := stacks.describe(clients, plan.described.id, plan.found.rt.project)):
            return
        # The first look may still show the failure of an earlier try.
        if stack.status == "DELETE_FAILED" and number:
            cause = stacks.failure_of(clients, stack)
            raise TidegateError(f"{stack.name} could not be deleted ({cause}); mend that, {again}")
        pause(_POLL_S)
    raise TidegateError(f"{plan.described.name} is still being deleted; wait, {again}")


def removal_command(clients: Clients, store: Store) -> str:
    database, _, table = store.name.partition(".")
    words = {
        "table": ("dynamodb", "delete-table", "--table-name", store.name),
        "bucket": ("s3", "rb", f"s3://{store.name}", "--force"),
        "queue": ("sqs", "delete-queue", "--queue-url", store.name),
        "secret": ("secretsmanager", "delete-secret", "--secret-id", store.name),
        "database": ("glue", "delete-database", "--name", store.name),
        "glue-table": ("glue", "delete-table", "--database-name", database, "--name", table),
    }
    return stacks.aws_command(clients, *words[store.kind])


def _remove(clients: Clients, store: Store) -> None:
    with as_outage(f"{store.kind} {store.name}"):
        if store.kind == "table":
            clients.general("dynamodb").delete_table(TableName=store.name)
        elif store.kind == "queue":
            clients.general("sqs").delete_queue(QueueUrl=store.name)
        elif store.kind == "secret":
            # It can be restored for 30 days: the user made it, and may have no other copy.
            clients.general("secretsmanager").delete_secret(SecretId=store.name)
        elif store.kind == "database":
            clients.general("glue").delete_database(Name=store.name)
        elif store.kind == "glue-table":
            database, _, table = store.name.partition(".")
            clients.general("glue").delete_table(DatabaseName=database, Name=table)
        else:
            _remove_bucket(clients.general("s3"), store.name)


def _remove_bucket(s3: Any, bucket: str) -> None:
    """Each round lists from the start, since what the last one listed is gone."""
    for _ in range(_PAGES_MAX):
        if not (uploads := s3.list_multipart_uploads(Bucket=bucket).get("Uploads")):
            break
        for each in uploads:
            s3.abort_multipart_upload(Bucket=bucket, Key=each["Key"], UploadId=each["UploadId"])
    for _ in range(_PAGES_MAX):
        page = s3.list_object_versions(Bucket=bucket)
        if not (listed := [*page.get("Versions", []), *page.get("DeleteMarkers", [])]):
            break
        versions = [{"Key": each["Key"], "VersionId": each["VersionId"]} for each in listed]
        reply = s3.delete_objects(Bucket=bucket, Delete={"Objects": versions, "Quiet": True})
        for failure in reply.get("Errors", []):
            raise UnavailableError(f"s3://{bucket}/{failure['Key']}: {failure['Message']}")
    s3.delete_bucket(Bucket=bucket)
