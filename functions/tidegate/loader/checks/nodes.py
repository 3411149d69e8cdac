"""Mistakes in the code, variables and settings of nodes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC

from tidegate.loader.checks.findings import Finding, Findings, did_you_mean, suggest
from tidegate.loader.checks.references import Visible, check_references, check_texts
from tidegate.loader.checks.table_writes import check_table_writes
from tidegate.loader.checks.workflows.times import without_interval
from tidegate.loader.checks.writes import check_writes
from tidegate.project.model import Project
from tidegate.project.node_kinds import KINDS
from tidegate.project.nodes import HttpCall, Job, SinkView, TableView
from tidegate.project.values import HEADER_NAME, LAMBDA_ARN, KeyPath
from tidegate.project.workflows import Node, ancestors_of, external_of, kinds_of, parents_of
from tidegate.workflows.definition import parameters, variables
from tidegate.workflows.definition.parameters import ESCAPE_OR_TIME, ExpressionError, meant_by
from tidegate.workflows.definition.variables import VARIABLE, Reference, Scope
from tidegate.workflows.nodes import locations
from tidegate.workflows.nodes.contract import CODE_TIMEOUT_MAX_MS
from tidegate.workflows.nodes.shell.script import prepare_script, views_in
from tidegate.workflows.nodes.sql.literals import Dialect, sql_references

_BASH_EXPANSION = re.compile(r"(?<![$\\])\$\{#?(\w+)[:#%/^,\[]")
_BARE_VARIABLE = re.compile(r"(?<![$\\])\$([A-Za-z_]\w*)")
# Another file may set a variable, and in quotes or a comment `$name` may not be bash's at all.
_HIDES_VARIABLES = re.compile(r"(?m)\b(source|eval)\b|(^|[;&|]|\s)\.\s|['\\]|<<|#[^!\n]*\$")
_URL = re.compile(r"https?://[^\s/?#]", re.IGNORECASE)
_STATE_MACHINE_ARN = re.compile(r"arn:[\w-]+:states:[\w-]+:\d{12}:stateMachine:[^\s:$]+(?::\S+)?")
# The stack's role is granted these by name, so they must be known before it is deployed.
_JOB_RESOURCES = ("workgroup", "database", "name", "queue", "definition")


def check_nodes(project: Project) -> Findings:
    unscheduled = without_interval(project)
    for name, workflow in project.workflows.items():
        key_path = ("workflows", name)
        # A parameter that every caller passes needs no default.
        callers = () if name in project.failure_handlers else project.callers_of(name)
        passed = [set(node.params) for node in callers]
        declared = frozenset(workflow.params).union(set.intersection(*passed) if passed else ())
        visible = Visible(project, declared, declared, unscheduled=unscheduled.get(name))
        visible = replace(visible, sinks=frozenset(w.sink for w in workflow.after if w.sink))
        for param, text in workflow.params.items():
            yield from _check_times(text, (*key_path, "params", param))
            for reference in variables.references(text, in_param=True):
                if reference.source == "interval":
                    yield from check_references([reference], (*key_path, "params", param), visible)
                else:
                    yield _not_a_time(reference, (*key_path, "params", param))
        yield from _check_graph(workflow.nodes, key_path, visible)
    yield from check_writes(project)
    yield from check_table_writes(project)


def _check_graph(nodes: Mapping[str, Node], owner: KeyPath, outer: Visible) -> Findings:
    parents = parents_of(nodes)
    for name, node in nodes.items():
        key_path = (*owner, "nodes", name)
        ancestors = {each: nodes[each] for each in ancestors_of(parents, name)}
        sinks = {w.sink for n in (node, *ancestors.values()) for w in external_of(n) if w.sink}
        visible = replace(
            outer, ancestors={**outer.ancestors, **ancestors}, sinks=outer.sinks | sinks
        )
        for param, text in node.params.items():
            yield from _check_times(text, (*key_path, "params", param))
            for reference in dict.fromkeys(variables.references(text, in_param=True)):
                if not visible.holds(reference) and meant_by(reference.text):
                    yield _not_a_time(reference, (*key_path, "params", param))
                else:
                    yield from check_references([reference], (*key_path, "params", param), visible)
        visible = replace(visible, params=visible.params.union(node.params))
        yield from _check_timeout(node, (*key_path, "timeout"))
        yield from _check_code(node, key_path, visible)
        yield from _check_objects(node, key_path, visible)
        if node.foreach:
            yield from check_texts(node.foreach.items, (*key_path, "foreach", "items"), visible)
            inner = replace(visible, in_loop=True)
            yield from _check_graph(node.foreach.nodes, (*key_path, "foreach"), inner)


def _not_a_time(reference: Reference, key_path: KeyPath) -> Finding:
    fix = (
        "write lower-case fields, as in ${yyyy-mm-dd} or $[hh24:mi:ss], use the variable in a "
        "node's `params`, or write $${ for a literal ${"
    )
    if meant := meant_by(reference.text):
        fix = f"write {meant}, as fields are lower-case and mi is the minute"
    return Finding(key_path, f"{reference.text} is not a time expression", fix)


def _check_times(text: str, key_path: KeyPath) -> Findings:
    for expression in filter(None, ESCAPE_OR_TIME.findall(text)):
        try:
            parameters.evaluate(expression, 0, UTC)
        except ExpressionError as error:
            yield Finding(key_path, error.problem, error.fix)


def _check_timeout(node: Node, key_path: KeyPath) -> Findings:
    holds_worker = any(KINDS[kind].holds_worker for kind in kinds_of(node))
    if node.timeout_ms == 0:
        fix = "give it some time, or remove it"
        yield Finding(key_path, "a timeout of 0 lets nothing run", fix)
    elif holds_worker and (node.timeout_ms or 0) > CODE_TIMEOUT_MAX_MS:
        fix = "lower it, and move longer work to a `job` node"
        yield Finding(key_path, "the timeout is over 14m, the most that code may take", fix)


def _check_code(node: Node, key_path: KeyPath, visible: Visible) -> Findings:
    if isinstance(node.shell, str):
        yield from _check_shell(node.shell, (*key_path, "shell"), visible, [*node.read])
    if isinstance(node.sql, str):
        yield from _check_sql(node.sql, "duckdb", (*key_path, "sql"), visible)
    for number, condition in enumerate(node.expect):
        yield from _check_sql(condition, "duckdb", (*key_path, "expect", number), visible)
    if node.http:
        yield from _check_http(node.http, (*key_path, "http"), visible)
    if node.job:
        yield from _check_job(node.job, (*key_path, "job"), visible)
    if node.lambda_arn is not None and not LAMBDA_ARN.fullmatch(node.lambda_arn):
        problem = f"{node.lambda_arn!r} is not the ARN of a function"
        fix = "write arn:aws:lambda:REGION:ACCOUNT:function:NAME"
        yield Finding((*key_path, "lambda"), problem, fix)


def _check_shell(text: str, key_path: KeyPath, visible: Visible, read: list[str]) -> Findings:
    try:
        _, slots = prepare_script(text, visible.params)
    except ExpressionError as error:
        yield Finding(key_path, error.problem, error.fix)
        return
    others = (slot.reference for slot in slots if slot.reference.source != "read")
    yield from check_references(others, key_path, visible)
    views = [*read, *sorted(visible.sinks)]
    for name in (each for each in views_in(slots) if each not in views):
        fix = did_you_mean(name, views) or f"add {name} to `read`, or its sink to `after`"
        yield Finding(key_path, f"${{read.{name}}} is not one of this node's views", fix)
    yield from _check_unset(text, key_path, visible)


def _check_unset(text: str, key_path: KeyPath, visible: Visible) -> Findings:
    """Finds parameters that are used as bash's own variables, which would be empty."""
    # Where the name also stands alone, the script may set a variable of its own.
    params = visible.params.difference(visible.project.runtime.env)
    unset = {name for name in params if not re.search(rf"(?<![\w${{#!]){re.escape(name)}\b", text)}
    is_unsure = bool(_HIDES_VARIABLES.search(text))
    for name in sorted(unset.intersection(_BASH_EXPANSION.findall(text))):
        problem = f"bash has no variable {name} to cut or test, since that is a parameter"
        yield Finding(key_path, problem, f"start with {name}=${{{name}}}", warning=is_unsure)
    for name in sorted(unset.intersection(_BARE_VARIABLE.findall(text))):
        problem = f"${name} is empty, since bash has no variable for the parameter {name}"
        yield Finding(key_path, problem, f"write ${{{name}}}", warning=is_unsure)


def _check_sql(text: str, dialect: Dialect, key_path: KeyPath, visible: Visible) -> Findings:
    if not text.strip():
        yield Finding(key_path, "the SQL is empty", "write a statement")
    try:
        yield from check_references(sql_references(text, dialect), key_path, visible, in_sql=True)
    except ExpressionError as error:
        yield Finding(key_path, error.problem, error.fix)


def _check_http(call: HttpCall, key_path: KeyPath, visible: Visible) -> Findings:
    if isinstance(call.url, str) and not _URL.match(call.url):
        problem = "the URL does not start with http:// or https:// and a host"
        fix = "spell those out or take them from ${var.NAME}, since other variables are encoded"
        yield Finding((*key_path, "url"), problem, fix)
    for name in call.headers:
        if not HEADER_NAME.fullmatch(name):
            fix = "use letters, digits and dashes"
            yield Finding((*key_path, "headers", name), f"{name!r} is not a header's name", fix)
    yield from check_texts(dict(call), key_path, visible)


def _check_job(job: Job, owner: KeyPath, visible: Visible) -> Findings:
    service, settings = job.chosen
    for key, value in settings:
        key_path = (*owner, service, key)
        if key == "query":
            yield from _check_sql(value, "athena", key_path, visible)
        elif key == "arn" and not _STATE_MACHINE_ARN.fullmatch(value):
            fix = "write arn:aws:states:REGION:ACCOUNT:stateMachine:NAME"
            yield Finding(key_path, f"{value!r} is not the ARN of a state machine", fix)
        elif key in _JOB_RESOURCES and value and VARIABLE.search(value):
            problem = f"{key} names a resource, so it cannot change between runs"
            yield Finding(key_path, problem, "spell it out, or take it from ${var.NAME}")
        elif key == "output" and value and not re.match(r"s3://[a-z0-9.-]+/", value):
            yield Finding(key_path, f"{value!r} is not a place in S3", "write s3://bucket/prefix/")
        else:
            yield from check_texts(value, key_path, visible)


def _check_objects(node: Node, key_path: KeyPath, visible: Visible) -> Findings:
    settings = {"read": node.read, "write": node.write is not None, "expect": node.expect}
    for key, given in settings.items():
        takers = [name for name, kind in KINDS.items() if key in kind.settings]
        if given and set(takers).isdisjoint(kinds_of(node)):
            problem = f"{key} applies only to a {' or '.join(takers)} node"
            fix = "remove it, or move it to such a node"
            yield Finding((*key_path, key), problem, fix)
    for view, source in node.read.items():
        if isinstance(source, str):
            yield from _check_path(source, (*key_path, "read", view), visible)
        elif isinstance(source, SinkView) and source.sink not in (sinks := visible.project.sinks):
            fix = suggest(source.sink, sinks, "add it to `sinks`")
            yield Finding((*key_path, "read", view), f"there is no sink named {source.sink}", fix)
        elif isinstance(source, TableView) and "." not in source.table:
            yield from _check_table(source.table, (*key_path, "read", view), visible.project)
    if len({view.lower() for view in node.read}) < len(node.read) or "" in node.read:
        problem = "a view has no name, or one that differs from another only in letter case"
        yield Finding((*key_path, "read"), problem, "rename it")
    if node.directory is not None:
        yield from _check_path(node.directory, (*key_path, "write"), visible, is_written=True)
    if node.wait_for:
        where = (*key_path, "wait_for", "object")
        yield from _check_path(node.wait_for.object, where, visible)
        if node.wait_for.object.endswith("/") or "*" in VARIABLE.sub("", node.wait_for.object):
            yield Finding(where, "the path is not that of one object", "name one, such as _SUCCESS")


def _check_table(name: str, key_path: KeyPath, project: Project) -> Findings:
    if name not in project.tables:
        fix = suggest(name, project.tables, "name one of another database as DATABASE.NAME")
        yield Finding(key_path, f"no sink or node writes a table named {name}", fix)


def _check_path(
    path: str, key_path: KeyPath, visible: Visible, *, is_written: bool = False
) -> Findings:
    yield from check_texts(path, key_path, visible)
    try:
        locations.split_bucket(path)
        sample = VARIABLE.sub("x", path)
        if is_written:
            locations.write_directory(visible.project, sample, Scope())
        else:
            locations.locate(sample, Scope())
    except ExpressionError as error:
        yield Finding(key_path, error.problem, error.fix)
