import pytest

from tidegate.loader.checks.http import check_http
from tidegate.project.model import Project


def findings(**source):
    pipe = {"source": {"type": "http", **source}, "to": [{"sink": "lake"}]}
    return list(check_http(Project.model_validate({"name": "shop", "pipes": {"in": pipe}})))


def signature(**fields):
    return {"signature": {"secret": {"secret": "KEY"}, **fields}}


def test_full_lists_pass():
    cidrs = ["2001:db8::/32", *(f"10.0.0.{n}" for n in range(99))]
    assert findings(allow={"cidrs": cidrs, "domains": ["*.Example.com", "localhost"]}) == []


@pytest.mark.parametrize(
    ("source", "key_path", "fix"),
    [
        ({"methods": []}, ("methods",), "leave methods out"),
        ({"protocols": []}, ("protocols",), "leave protocols out"),
        ({"allow": {}}, ("allow",), "add cidrs or domains"),
        ({"allow": {"cidrs": []}}, ("allow", "cidrs"), "add an entry"),
        ({"allow": {"domains": None}}, ("allow", "domains"), "add an entry"),
        ({"allow": {"cidrs": ["10.0.0.1"] * 101}}, ("allow", "cidrs"), "wider entry"),
        ({"allow": {"cidrs": ["::1", "10.0.0.0/33"]}}, ("allow", "cidrs", 1), "203.0.113.0/24"),
        ({"allow": {"domains": ["https://a.test:1/x"]}}, ("allow", "domains", 0), "host, a.test"),
        ({"allow": {"domains": ["a.*.test"]}}, ("allow", "domains", 0), "*.example.com"),
        ({"allow": {"domains": ["café.test"]}}, ("allow", "domains", 0), "xn--"),
        (signature(scheme="github", header="X"), ("signature", "header"), "leave header out"),
        (signature(scheme="hmac-sha256", header="X:"), ("signature", "header"), "no colon"),
    ],
)
def test_a_mistake_has_its_place_and_fix(source, key_path, fix):
    [finding] = findings(**source)
    assert finding.key_path == ("pipes", "in", "source", *key_path)
    assert fix in finding.fix
    assert not finding.warning


def test_a_block_that_is_wider_than_it_looks_is_a_warning():
    [finding] = findings(allow={"cidrs": ["10.0.0.5/8"]})
    assert finding.warning
    assert "10.0.0.0/8" in finding.problem
