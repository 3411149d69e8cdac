"""The object store's contract, on a strict S3."""

import tracemalloc
import uuid

import pytest

from tests.support.bucket_contract import BucketContract
from tests.support.emulators import seaweedfs
from tidegate.backends.aws.objects import PART_BYTES, S3Bucket


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server.clients()


class TestBucket(BucketContract):
    @pytest.fixture
    def bucket(self, clients):
        name = uuid.uuid4().hex
        clients.store("s3").create_bucket(Bucket=name)
        yield S3Bucket(clients, name)
        assert not clients.store("s3").list_multipart_uploads(Bucket=name).get("Uploads")

    def test_a_large_object_is_written_and_read_in_little_memory(self, bucket):
        tracemalloc.start()
        try:
            assert bucket.create("large", (bytes([n]) * 1_000_000 for n in range(200)))
            assert sum(map(len, bucket.stream("large"))) == 200_000_000
            assert tracemalloc.get_traced_memory()[1] < 5 * PART_BYTES
        finally:
            tracemalloc.stop()
        assert bucket.get("large", 198_999_999, 2) == bytes([198, 199])
