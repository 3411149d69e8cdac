import shutil

import pytest

from tests.support.outside import program
from tests.support.processes import run, sealed_environment


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """A folder for one module. Bundles are large, so it is not kept."""
    folder = tmp_path_factory.mktemp("deploy")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def sam(scratch):
    """Runs SAM commands that make no call to AWS."""
    return lambda *arguments, cwd, **variables: run(
        [program("sam"), *arguments], cwd=cwd, env=sealed_environment(scratch, **variables)
    )
