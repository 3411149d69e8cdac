"""What a pipe's registry adds to the template and the bundle, and what `doctor` says of it."""

import pytest

from tests.support.doctor import results, target_of
from tests.support.templated import allowed
from tidegate.project.model import Project
from tidegate_ops.deploy.libraries import own_requirements
from tidegate_ops.deploy.routes import needed_routes
from tidegate_ops.deploy.template.stack import FUNCTION
from tidegate_ops.deploy.template.synthesis import synthesize
from tidegate_ops.doctor.brokers import check_brokers
from tidegate_ops.doctor.secrets import check_secrets

VPC = {"vpc": {"subnets": ["subnet-0a1b2c3d"], "security_groups": ["sg-0a1b2c3d"]}}
SERVER = {"registry": "https://inner:8081", "auth": {"secret": "SCHEMAS"}}
GLUE = {"registry": "glue"}
KAFKA = {"type": "kafka", "brokers": ["b1:9092"], "topic": "t"}


def settings_of(source, decode, **runtime):
    pipes = {
        "framed": {"source": source, "decode": decode, "to": [{"sink": "s"}]},
        "plain": {"source": {"type": "sqs"}, "to": [{"sink": "s"}]},
    }
    sinks = {"s": {"path": "/", "time": "$.time"}}  # so that Kafka is probed
    return {"name": "shop", "pipes": pipes, "sinks": sinks, "runtime": runtime}


def project_of(source, decode, **runtime):
    return Project.model_validate(settings_of(source, decode, **runtime))


@pytest.mark.parametrize(
    ("source", "intake"),
    [
        (KAFKA, "FramedConsumer"),
        ({"type": "http"}, "HttpFunction"),
        ({"type": "mqtt", "url": "broker", "topic": "t"}, "PollerFunction"),
    ],
)
def test_only_intake_redrive_and_repairs_reach_the_registry(source, intake):
    def granted(template, word):
        return {name for name in template.of_type(FUNCTION) if word in str(allowed(template, name))}

    def moved(template):
        inside = {name for name, each in template.of_type(FUNCTION).items() if "VpcConfig" in each}
        return inside - {"StepFunction", "PollerFunction"}  # always in `runtime.vpc`

    readers = {intake, "ApiFunction", "RepairFunction"}
    server, glue = (synthesize(project_of(source, each, **VPC), "dev") for each in (SERVER, GLUE))
    assert (granted(server, "SCHEMAS"), granted(server, "glue:")) == (readers, set())
    assert granted(glue, "glue:GetSchemaVersion") == readers
    assert (moved(server), moved(glue)) == (readers - {"PollerFunction"}, set())


def test_the_routes_that_intake_needs_in_a_vpc_are_named():
    *_, route = needed_routes(project_of({"type": "sqs"}, SERVER, **VPC))
    assert "dynamodb, s3, secretsmanager, sqs; and a route to the registry" in route
    assert list(needed_routes(project_of({"type": "sqs"}, SERVER))) == []


@pytest.mark.parametrize(
    ("decode", "bundled"),
    [("auto", []), (GLUE, ["fastavro"]), (SERVER, ["fastavro", "[schemaregistry]"])],
)
def test_only_the_libraries_in_use_are_bundled(decode, bundled):
    wanted = " ".join(own_requirements([project_of({"type": "sqs"}, decode)]))
    assert [name for name in ("fastavro", "[schemaregistry]") if name in wanted] == bundled


def test_doctor_checks_the_login_and_the_address(project, moto_account):
    target = target_of(project(str(settings_of({"type": "sqs"}, SERVER))), {"inner": "10.45.12.1"})
    [missing], _ = results(check_secrets, target)
    assert (missing.missing_secret, missing.stops_deploy) == ("shop/test/SCHEMAS", False)
    target.client("secretsmanager").create_secret(Name="shop/test/SCHEMAS", SecretString="hunter2")
    [malformed], _ = results(check_secrets, target)
    assert '"username"' in malformed.problem
    [private], _ = results(check_brokers, target)
    assert "the registry at inner has only a private address" in private.problem
    assert "`runtime.vpc`" in private.fix
