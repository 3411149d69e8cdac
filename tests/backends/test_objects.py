"""The object store's contract, on both backends."""

import pytest

from tests.support.bucket_contract import BucketContract


class TestBucket(BucketContract):
    @pytest.fixture
    def bucket(self, bench):
        return bench.rt.objects.bucket()


def test_the_lake_and_the_state_bucket_are_apart(bench):
    objects = bench.rt.objects
    objects.state.put("failed/1", b"unmasked")
    assert list(objects.bucket().list("")) == []
    assert objects.state.head("failed/1").modified_ms == bench.clock.now_ms()
