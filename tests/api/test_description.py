import json
import re
from typing import get_args

from openapi_spec_validator import validate

from tests.support.api import DESCRIPTION, DESCRIPTION_FILE, Api
from tests.support.outside import REPOSITORY
from tidegate.api.project import ALL_ROUTES
from tidegate.operations.runs import StatusWord
from tidegate.workflows.runs.state import Status


def test_it_is_valid_openapi():
    validate(DESCRIPTION)


def test_the_served_and_the_committed_description_are_the_same(project):
    served = Api(project("name: shop")).get("/api/openapi.json")
    assert served == json.loads(DESCRIPTION_FILE.read_text()), "run: python -m tests.support.api"


def test_every_route_is_one_that_the_template_sends_here():
    assert {route.method for route in ALL_ROUTES} == {"GET", "POST"}
    assert all(route.path.startswith("/api/") and route.view.__doc__ for route in ALL_ROUTES)


def test_it_names_every_status_that_a_run_can_have():
    assert set(get_args(StatusWord)) == {status.word for status in Status}


def test_the_manual_lists_every_route():
    manual = (REPOSITORY / "docs" / "api.md").read_text()
    listed = set(re.findall(r"^\| `(GET|POST) (\S+)`", manual, re.MULTILINE))
    assert listed == {(route.method, route.path.removeprefix("/api")) for route in ALL_ROUTES}
