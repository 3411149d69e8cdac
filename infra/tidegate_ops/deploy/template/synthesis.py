"""The whole template of one stack."""

from tidegate.backends.aws.resources import variable_for
from tidegate.errors import UsageError
from tidegate.handlers.bootstrap import ENDPOINT_URL
from tidegate.project.model import Project
from tidegate_ops.deploy.connectors import deployment_of
from tidegate_ops.deploy.template import policy
from tidegate_ops.deploy.template.alarms import add_monitoring
from tidegate_ops.deploy.template.consumers import add_consumer
from tidegate_ops.deploy.template.document import Template, Text, ref
from tidegate_ops.deploy.template.gateways import add_operations
from tidegate_ops.deploy.template.stack import MAKEFILE_FOLDER, Facts, Stack
from tidegate_ops.deploy.template.stores import add_stores
from tidegate_ops.deploy.template.tables import add_database
from tidegate_ops.deploy.template.webhook import add_webhook
from tidegate_ops.deploy.template.workers import add_workers

TEMPLATE_FILE = "template.yaml"
PYTHON_VERSION = "3.13"

BANNER = "Written by `tidegate synth` from tidegate.yaml. Edit that file, not this one."

_RESOURCES_MAX = 500
_OUTPUTS_MAX = 200
# SAM adds a deployment and a stage for each API, and so on.
_ADDED_FOR_APIS_AND_TICK = 8


def synthesize(project: Project, name: str, *, facts: Facts | None = None) -> Template:
    """Raises `UsageError` for what AWS cannot run."""
    head = {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Transform": "AWS::Serverless-2016-10-31",
        "Description": f"Tidegate project {project.name}, stack {name}",
    }
    stack = Stack(project, name, Template(head), facts or Facts())
    add_stores(stack)
    add_database(stack)
    shared = (deployment_of(pipe.source).add_shared for pipe in project.pipes.values())
    for add in dict.fromkeys(filter(None, shared)):
        add(stack)
    for pipe in project.pipes:
        add_consumer(stack, pipe)
    add_workers(stack)
    add_webhook(stack)
    add_operations(stack)
    add_monitoring(stack)
    _add_globals(stack)
    _check_size(stack.template)
    return stack.template


def _add_globals(stack: Stack) -> None:
    """Functions learn the stack's resources from variables, and operators from the outputs."""
    names: dict[str, Text] = {
        "Stack": stack.name,
        "CloudformationStack": ref("AWS::StackName"),
        "Table": ref("StateTable"),
        "LakeBucket": ref("LakeBucket"),
        "StateBucket": ref("StateBucket"),
        **{queue: ref(queue) for queue in map(policy.queue_id, stack.queues)},
        **({"AlertsTopic": stack.alerts_topic} if stack.alerts_topic else {}),
    }
    variables = {variable_for(name): value for name, value in names.items()} | {ENDPOINT_URL: ""}
    stack.template.globals["Function"] = {
        "Runtime": f"python{PYTHON_VERSION}",
        "Architectures": ["x86_64"],
        "CodeUri": stack.facts.bundle or f"{MAKEFILE_FOLDER}/",
        "LoggingConfig": {"LogGroup": ref("LogGroup")},
        "Environment": {"Variables": variables},
    }
    for name, value in {"Project": stack.project.name, **names}.items():
        stack.template.output(name, value)
    stack.template.output("LogGroup", ref("LogGroup"))


def _check_size(template: Template) -> None:
    bodies = [resource["Properties"] for resource in template.resources.values()]
    implied = sum(len(each.get("Events", ())) + ("EventInvokeConfig" in each) for each in bodies)
    resources = len(bodies) + implied + _ADDED_FOR_APIS_AND_TICK
    if resources > _RESOURCES_MAX or len(template.outputs) > _OUTPUTS_MAX:
        raise UsageError(
            f"the stack would have {resources} resources and {len(template.outputs)} outputs, "
            f"and CloudFormation allows {_RESOURCES_MAX} and {_OUTPUTS_MAX}; "
            "move some pipes to a second project"
        )
