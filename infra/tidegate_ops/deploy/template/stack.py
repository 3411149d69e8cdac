"""One stack's template as it is put together, and how a function and its role join it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tidegate.backends.aws.services import secret_id
from tidegate.backends.ports import QUEUES
from tidegate.errors import UsageError
from tidegate.handlers.bootstrap import EXPORTS_SECRETS
from tidegate.project.model import Project
from tidegate.project.pipes import Pipe
from tidegate.project.sources import group_of
from tidegate.project.values import MB, Vpc
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.template import arns, grants, policy
from tidegate_ops.deploy.template.document import Row, Template, Text, arn_of, ref
from tidegate_ops.deploy.template.history import History
from tidegate_ops.deploy.template.places import Places
from tidegate_ops.deploy.template.policy import MANAGE, READ, WRITE, Grant, allow, document
from tidegate_ops.deploy.template.quotas import Share, spread

FUNCTION = "AWS::Serverless::Function"
# The folder of the Makefile through which `sam build` calls `tidegate build`.
MAKEFILE_FOLDER = "bundle"

_SCRATCH_MB = 10_240


@dataclass
class Function:
    handler: str  # a module in tidegate.handlers
    why: str
    grants: list[Grant]
    name: str = ""  # its logical id, by default from `handler`; its role's is this and `Role`
    timeout_s: int = 900  # the most that Lambda allows
    memory_bytes: int | None = None  # by default `runtime.memory`
    events: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Text] = field(default_factory=dict)
    denials: list[dict[str, Any]] = field(default_factory=list)
    # They take the place of the grants that they cover, if the role has no room for all of those.
    wider_grants: list[Grant] = field(default_factory=list)
    runs_user_code: bool = False
    # Even if it runs none, it gets the statements of `runtime.policies` with only such actions.
    takes_statements_of: tuple[str, ...] = ()
    exports_secrets: bool = True  # those of `runtime.env`, before each invocation
    on_a_cycle: bool = False
    needs_scratch: bool = False
    vpc: Vpc | None = None
    invoked_async: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.name = self.name or f"{self.handler.title()}Function"


@dataclass(frozen=True)
class Facts:
    """What a template depends on beyond the project file."""

    root: Path = Path()
    now_ms: int = 0
    history: History | None = None
    secret_arns: Mapping[str, str] = field(default_factory=dict)
    # What work in flight began under. It keeps what it needs of that for one more deployment.
    previous: Project | None = None
    # The zip that `deploy` has built. Without it, `sam build` makes the bundle.
    bundle: str | None = None
    # False if the Glue database was retained. None if AWS was not asked: a parameter decides.
    makes_database: bool | None = None
    # Where the sinks have objects that an earlier `path` or `bucket` left.
    earlier_places: Places = field(default_factory=dict)


@dataclass
class Stack:
    project: Project
    name: str
    template: Template
    facts: Facts = field(default_factory=Facts)

    @property
    def projects(self) -> list[Project]:
        return [self.project, self.facts.previous] if self.facts.previous else [self.project]

    @property
    def queues(self) -> list[str]:
        has_poller = usage.polled_pipes(self.project) or usage.probed_pipes(self.project)
        is_needed = {"poller": has_poller, "repair": usage.can_repair(self.project)}
        is_needed["alerts"] = self.project.webhook is not None
        return [queue for queue in QUEUES if is_needed.get(queue, True)]

    @property
    def alerts_topic(self) -> Text | None:
        alerts = self.project.alerts
        if alerts and alerts.email:
            return ref("AlertsTopic")
        return alerts.sns if alerts else None

    def group_of(self, pipe: str) -> str:
        return group_of(self.project.name, self.name, pipe, self.project.pipes[pipe].source)

    def secret_arn(self, name: str, suffix: str = "") -> Text:
        path = secret_id(self.project.name, self.name, name)
        return arns.arn("secretsmanager", f"secret:{path}{suffix}")

    def secrets(self, *settings: object) -> list[Grant]:
        """Secrets Manager ends each ARN with six characters of its own."""
        named = (self.secret_arn(name, "-??????") for name in usage.secret_names(*settings))
        return allow("secretsmanager", "GetSecretValue", *named)

    def tasks(self, *queues: str) -> list[Grant]:
        return policy.tasks(*(queue for queue in self.queues if not queues or queue in queues))

    def intake(self, pipes: Collection[Pipe]) -> list[Grant]:
        steps = [pipe.transform for pipe in pipes]
        registries = usage.registries(pipes)
        return [
            *policy.lake(MANAGE, ".tmp/"),
            *policy.state(WRITE, "settings/", "failed/", "inbox/"),
            *policy.state(READ, "schemas/"),
            *self.tasks("delivery", "sink"),
            *grants.for_lookups(steps),
            *grants.for_registries(registries),
            *self.secrets(steps, registries),
        ]

    def intake_vpc(self, pipes: Iterable[Pipe]) -> Vpc | None:
        """Where a function must be to reach these pipes' registries."""
        has_server = any(not each.is_glue for each in usage.registries(pipes))
        return self.project.runtime.vpc if has_server else None

    def vpc_of(self, function: Function) -> Vpc | None:
        return (self.project.runtime.vpc if function.runs_user_code else None) or function.vpc

    def grants_of(self, function: Function) -> list[Grant]:
        """Its own, and those that every function needs."""
        return [
            *allow("logs", "CreateLogStream PutLogEvents", arn_of("LogGroup")),
            *policy.TABLE,
            *function.grants,
            *self.tasks("alerts"),
            *(self.secrets(self.project.runtime.env) if function.runs_user_code else []),
            *(allow("sns", "Publish", self.alerts_topic) if self.alerts_topic else []),
        ]

    def add_function(self, function: Function) -> None:
        runtime = self.project.runtime
        vpc = self.vpc_of(function)
        network = vpc and {"SubnetIds": vpc.subnets, "SecurityGroupIds": vpc.security_groups}
        variables = function.variables | self._user_variables(function)
        properties = {
            "Handler": f"tidegate.handlers.{function.handler}.handler",
            "Role": arn_of(f"{function.name}Role"),
            "MemorySize": -(-(function.memory_bytes or runtime.memory_bytes) // MB),
            "Timeout": function.timeout_s,
            "EphemeralStorage": Row(Size=_SCRATCH_MB) if function.needs_scratch else None,
            "RecursiveLoop": "Allow" if function.on_a_cycle else None,
            "VpcConfig": network,
            "Environment": {"Variables": variables} if variables else None,
            "EventInvokeConfig": function.invoked_async,
            "Events": function.events or None,
        }
        built_by_make = {"Metadata": Row(BuildMethod="makefile", WorkingDirectory=".")}
        attributes = {} if self.facts.bundle else built_by_make
        self.template.add(function.name, FUNCTION, properties, function.why, **attributes)
        self._add_role(function, policy.NETWORK if vpc else [])

    def _user_variables(self, function: Function) -> dict[str, Text]:
        declared = self.project.runtime.env if function.runs_user_code else {}
        plain: dict[str, Text] = {k: v for k, v in declared.items() if isinstance(v, str)}
        if function.exports_secrets and len(plain) < len(declared):
            return plain | {EXPORTS_SECRETS: "true"}
        return plain

    def _add_role(self, function: Function, network: Sequence[Grant]) -> None:
        policies = self.project.runtime.policies
        named = [each for each in policies if isinstance(each, str) and function.runs_user_code]
        # Any function may meet a queue, stream, bucket or secret under the user's own key.
        given = _user_statements(policies)
        shared = ("kms:", *function.takes_statements_of)
        given = [each for each in given if function.runs_user_code or _is_about(each, shared)]
        exact, given = [*self.grants_of(function), *network], function.denials + given
        try:
            first, *rest = spread(function.name, Share(policy.fewest(exact), given), len(named))
        except UsageError:
            wider = Share(policy.fewest([*function.wider_grants, *exact]), given)
            first, *rest = spread(function.name, wider, len(named))
        # The role names them, so the function is made only once they are attached.
        managed = list(map(arns.managed_policy, named))
        for number, share in enumerate(rest, 1):
            name, why = f"{function.name}Policy{number}", "What the role has no room for inline."
            body = document(policy.statements(share.grants) + share.given)
            self.template.add(name, "AWS::IAM::ManagedPolicy", {"PolicyDocument": body}, why)
            managed.append(ref(name))
        inline = {"Tidegate": policy.statements(first.grants), "Runtime": first.given}
        properties = {
            "AssumeRolePolicyDocument": policy.for_service("lambda", "sts:AssumeRole"),
            "ManagedPolicyArns": managed or None,
            "Policies": [
                {"PolicyName": name, "PolicyDocument": document(statements)}
                for name, statements in inline.items()
                if statements
            ],
        }
        self.template.add(f"{function.name}Role", "AWS::IAM::Role", properties)


def _is_about(statement: dict[str, Any], services: tuple[str, ...]) -> bool:
    actions = statement.get("Action") or ""
    listed = actions if isinstance(actions, list) else [actions]
    return all(str(action).startswith(services) for action in listed)


def _user_statements(policies: Sequence[str | dict[str, Any]]) -> list[dict[str, Any]]:
    """Each is one statement, or a whole policy document."""
    found = []
    for each in policies:
        if isinstance(each, dict):
            given = each.get("Statement", each)
            found += given if isinstance(given, list) else [given]
    return [{"Effect": "Allow"} | statement for statement in found]
