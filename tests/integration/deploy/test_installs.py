"""Tidegate installed outside the checkout."""

import json
import shutil
import sys

import pytest
from uv import find_uv_bin

from tests.support.bundles import emulated_function
from tests.support.outside import REPOSITORY
from tests.support.processes import run, sealed_environment


@pytest.fixture(scope="module")
def clone(scratch):
    """What a commit of the work tree would hold, in a repository of its own."""
    listed = run(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=REPOSITORY
    )
    folder = scratch / "clone"
    for name in filter(None, listed.stdout.split("\0")):
        if (REPOSITORY / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name, follow_symlinks=False)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
        run(["git", *arguments], cwd=folder)
    return folder


def wheel_of(clone):
    run([find_uv_bin(), "build", "--wheel", "--out-dir", clone.parent / "dist", clone])
    return next((clone.parent / "dist").glob("*.whl"))


def git_url_of(clone):
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize("source", [wheel_of, git_url_of])
def test_demo_runs_and_a_new_project_builds_a_working_bundle(clone, scratch, source):
    folder = scratch / source.__name__
    run([sys.executable, "-m", "venv", folder / "venv"])
    run([folder / "venv/bin/pip", "install", "--no-compile", source(clone)])

    def tidegate(*arguments):
        command = [folder / "venv/bin/tidegate", *arguments]
        return run(command, cwd=folder, env=sealed_environment(folder)).stdout

    assert "succeeded" in tidegate("demo")
    tidegate("init", "shop")
    bundle = json.loads(tidegate("-C", "shop", "build", "--json"))["path"]
    event = json.loads((folder / "shop/events/HttpFunction.json").read_text())
    local = {"AWS_SAM_LOCAL": "true"}
    with emulated_function(bundle, "tidegate.handlers.http.handler", local, folder) as invoke:
        assert invoke(event)["statusCode"] == 202
