import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.outside import program
from tests.support.processes import run, sealed_environment

_MEMORY = Path("/dev/shm")


def _in_memory():
    """ministack unpacks the bundle for each function, and a disk takes minutes to delete that."""
    usable = _MEMORY.is_dir() and not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC
    if usable and shutil.disk_usage(_MEMORY).free > 12 * 1024**3:
        return Path(tempfile.mkdtemp(prefix="tidegate-", dir=_MEMORY))
    return None


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """A folder for one module. Bundles are large, so it is not kept."""
    folder = _in_memory() or tmp_path_factory.mktemp("deploy")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def sam(scratch):
    """Runs SAM commands that make no call to AWS."""
    return lambda *arguments, cwd, **variables: run(
        [program("sam"), *arguments], cwd=cwd, env=sealed_environment(scratch, **variables)
    )
