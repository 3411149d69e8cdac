import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.bench import Bench

# Set at import, so that no test, fixture or child process can reach a real account.
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    SAM_CLI_TELEMETRY="0",
)
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
    os.environ.pop(name, None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path_factory):
    """`project(yaml, now=..., files={...})` gives a `Bench` on the embedded backend."""
    with ExitStack() as stack:

        def make(text, **options):
            bench = Bench(tmp_path_factory.mktemp("project"), text, **options)
            return stack.enter_context(closing(bench))

        yield make
