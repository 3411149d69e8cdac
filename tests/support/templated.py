"""A project on moto, run only through the handlers that its template names, within their roles.

moto checks no IAM on tables, so each call is matched against the role's statements here.
"""

import json
import re
from fnmatch import fnmatchcase
from pkgutil import resolve_name

from botocore.exceptions import ClientError

from tests.support.bench import at
from tidegate.backends.aws.resources import pascal, variable_for
from tidegate.backends.ports import QUEUES
from tidegate.project.values import parse_duration
from tidegate.times import iso
from tidegate_ops.deploy.template.document import Call
from tidegate_ops.deploy.template.synthesis import synthesize

_GLUE = "arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:"
_S3_ACTIONS = {
    "HeadObject": "GetObject",
    "ListObjectsV2": "ListBucket",
    "DeleteObjects": "DeleteObject",
    "CreateMultipartUpload": "PutObject",
    "UploadPart": "PutObject",
    "CompleteMultipartUpload": "PutObject",
}


def allowed(template, function):
    """Each (action, resource) of a function's role, with resources spelt as in `!Sub`."""
    role = template.resources[f"{function}Role"]["Properties"]
    own = [each.argument for each in role.get("ManagedPolicyArns", []) if _is_reference(each)]
    policies = role["Policies"] + [template.resources[name]["Properties"] for name in own]
    return {
        (action, _spelt(resource))
        for policy in policies
        for statement in policy["PolicyDocument"]["Statement"]
        if statement["Effect"] == "Allow"
        for action in _listed(statement["Action"])
        for resource in _listed(statement["Resource"])
    }


def denied_partitions(template, function):
    policies = template.resources[f"{function}Role"]["Properties"]["Policies"]
    return [
        pattern
        for policy in policies
        for statement in policy["PolicyDocument"]["Statement"]
        if statement["Effect"] == "Deny"
        for pattern in statement["Condition"]["ForAnyValue:StringLike"]["dynamodb:LeadingKeys"]
    ]


def _is_reference(value):
    return isinstance(value, Call) and value.function == "Ref"


def _listed(value):
    return value if isinstance(value, list) else [value]


def _spelt(value):
    if not isinstance(value, Call):
        return value
    return value.argument if value.function == "Sub" else f"${{{value.argument}}}"


def stack_outputs(resources):
    names = {
        "Stack": resources.stack,
        "CloudformationStack": resources.cloudformation_stack,
        "Table": resources.table,
        "LakeBucket": resources.lake_bucket,
        "StateBucket": resources.state_bucket,
    }
    return names | {f"{pascal(queue)}Queue": url for queue, url in resources.queue_urls.items()}


def stack_variables(resources):
    return {variable_for(name): value for name, value in stack_outputs(resources).items()}


def publish_outputs(bench, **more):
    """Makes a `MotoBench` the stack that `--stack test` finds."""
    project = bench.rt.project.name
    outputs = {"Project": project, **stack_outputs(bench.resources), **more}
    body = {"Resources": {}, "Outputs": {name: {"Value": value} for name, value in outputs.items()}}
    bench.clients.general("cloudformation").create_stack(
        StackName=f"tidegate-{project}-test", TemplateBody=json.dumps(body)
    )


class Templated:
    def __init__(self, bench):
        self.bench = bench
        self.template = synthesize(bench.rt.project, "test")
        self._running = None
        self._denied = []
        self.answers_denials = False  # as AWS would, where by default a denial fails the test
        for service in ("dynamodb", "s3", "sqs"):
            bench.clients.store(service).meta.events.register("before-parameter-build", self._check)
        glue = bench.clients.general("glue", read_timeout_s=20)
        glue.meta.events.register("before-parameter-build", self._check)

    def invoke(self, function, *event):
        properties = self.template.resources[function]["Properties"]
        handle = resolve_name(properties["Handler"].removesuffix(".handler") + ":handle")
        pipe = properties.get("Environment", {}).get("Variables", {}).get("TIDEGATE_PIPE")
        self._running = function
        try:
            return handle(self.bench.rt, *([pipe] if pipe else []), *event)
        finally:
            self._running = None
            assert not self._denied, f"the role of {function} does not allow {self._denied}"

    def advance(self, duration):
        self.advance_to(iso(self.bench.clock.now_ms() + parse_duration(duration)))

    def advance_to(self, time):
        host, until_ms = self.bench.host, at(time)
        while True:
            self.invoke("TickFunction")
            while any(map(self._deliver, QUEUES)):
                pass
            if host.clock.now_ms() >= until_ms:
                return
            host.clock.move_to(min(host.next_work_ms() or until_ms, until_ms))

    def _deliver(self, queue):
        for function, resource in self.template.resources.items():
            tasks = resource["Properties"].get("Events", {}).get("Wakes", {}).get("Properties")
            if tasks and tasks["Queue"].argument == f"{pascal(queue)}Queue.Arn":
                taken = self.bench.host.store.queue.take([queue], tasks["BatchSize"])
                records = [{"messageId": str(n), "body": m.body} for n, m in enumerate(taken)]
                assert self.invoke(function, {"Records": records}) == {"batchItemFailures": []}
                return bool(taken)
        return False

    def _check(self, params, model, **_):
        if self._running:
            granted = allowed(self.template, self._running)
            self._denied += [
                (action, resource)
                for action, resource in self._needs(
                    model.service_model.service_name, model.name, params
                )
                if not any(fnmatchcase(action, a) and fnmatchcase(resource, r) for a, r in granted)
            ]

            partitions = re.findall(r"'pk?': \{'S': '([^']*)'", repr(params))
            refused = denied_partitions(self.template, self._running)
            self._denied += [p for p in partitions if any(fnmatchcase(p, r) for r in refused)]
            if self._denied and self.answers_denials:
                self._denied = []
                reply = {
                    "Error": {"Code": "AccessDenied"},
                    "ResponseMetadata": {"HTTPStatusCode": 403},
                }
                raise ClientError(reply, model.name)

    def _needs(self, service, operation, params):
        if service == "sqs":
            queue = pascal(params["QueueUrl"].rpartition("-")[2])
            return [("sqs:SendMessage", f"${{{queue}Queue.Arn}}")]
        if service == "glue":
            database, table = params["DatabaseName"], params.get("TableInput", params)["Name"]
            paths = ("catalog", f"database/{database}", f"table/{database}/{table}")
            return [(f"glue:{operation}", f"{_GLUE}{path}") for path in paths]
        if service == "dynamodb":
            table = "${StateTable.Arn}" + ("/index/due" if "IndexName" in params else "")
            parts = [f"{next(iter(each))}Item" for each in params.get("TransactItems", [])]
            return [(f"dynamodb:{action}", table) for action in parts or [operation]]
        resources = self.bench.resources
        own = {
            resources.lake_bucket: "${LakeBucket.Arn}",
            resources.state_bucket: "${StateBucket.Arn}",
        }
        bucket = own.get(params["Bucket"], f"arn:${{AWS::Partition}}:s3:::{params['Bucket']}")
        named = params["Delete"]["Objects"] if "Delete" in params else [params]
        paths = [f"{bucket}/{each['Key']}" if "Key" in each else bucket for each in named]
        return [(f"s3:{_S3_ACTIONS.get(operation, operation)}", path) for path in paths]
