"""Plain SAM on a new project's folder, and its functions under Lambda's runtime emulator."""

import json
import os
import shutil

import pytest

from tests.support.bundles import TIDEGATE, emulated_function
from tests.support.outside import REPOSITORY
from tests.support.processes import run
from tests.support.root_files import EVERYTHING, EXAMPLE
from tidegate_ops.deploy.template.document import Call
from tidegate_ops.deploy.template.places import Place
from tidegate_ops.deploy.template.stack import FUNCTION, Facts
from tidegate_ops.deploy.template.synthesis import synthesize
from tidegate_ops.project_file import load_project

TEMPLATE = synthesize(load_project(EXAMPLE), "dev")
FUNCTIONS = [name for name, each in TEMPLATE.resources.items() if each["Type"] == FUNCTION]


def test_the_committed_template_is_clean(sam):
    assert "is a valid SAM Template" in sam("validate", "--lint", cwd=REPOSITORY).stdout


def test_a_template_with_every_source_target_and_node_is_clean(sam, scratch):
    root = shutil.copytree(EVERYTHING, scratch / "everything")
    run([TIDEGATE, "-C", root, "synth", "--stack", "prod"])
    assert "is a valid SAM Template" in sam("validate", "--lint", cwd=root).stdout


def test_a_template_with_earlier_and_odd_paths_is_clean(sam, scratch):
    places = [Place("old-lake", "a*/b?/${yyyy}/"), Place(None, "/")]
    facts = Facts(earlier_places={"lake": places})
    (scratch / "template.yaml").write_text(
        synthesize(load_project(EXAMPLE), "dev", facts=facts).text("")
    )
    assert "is a valid SAM Template" in sam("validate", "--lint", cwd=scratch).stdout


@pytest.fixture(scope="module")
def built(sam, scratch):
    root = scratch / "a new shop"
    run([TIDEGATE, "init", root])
    sam("build", cwd=root, PATH=os.pathsep.join([str(TIDEGATE.parent), os.environ["PATH"]]))
    return root


def variables_under_sam_local(function):
    """`sam local invoke` gives a resource's logical id for a reference to it."""
    own = TEMPLATE.resources[function]["Properties"].get("Environment", {}).get("Variables", {})
    declared = TEMPLATE.globals["Function"]["Environment"]["Variables"] | own
    return {"AWS_SAM_LOCAL": "true"} | {
        name: value.argument.replace("AWS::StackName", "local")
        if isinstance(value, Call)
        else value
        for name, value in declared.items()
    }


@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_built_function_answers_its_sample_event(built, function, tmp_path):
    bundle = built / ".aws-sam" / "build" / function
    handler = TEMPLATE.resources[function]["Properties"]["Handler"]
    event = json.loads((built / "events" / f"{function}.json").read_text())
    with emulated_function(
        bundle, handler, variables_under_sam_local(function), tmp_path
    ) as invoke:
        reply = invoke(event)
    if status := {"HttpFunction": 202, "ApiFunction": 200}.get(function):
        assert reply.get("statusCode") == status, reply
    else:
        assert reply == (None if function == "TickFunction" else {"batchItemFailures": []})
    log = (tmp_path / "function.log").read_text()
    assert '"function_request_id"' in log
    assert '"ERROR"' not in log
