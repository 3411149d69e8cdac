"""The object store's contract. A subclass gives it an empty `bucket` fixture."""

from random import Random

import pytest

from tidegate.backends.aws.objects import PART_BYTES
from tidegate.backends.ports import MissingObjectError, TooLargeError


class BucketContract:
    def test_an_object_is_read_whole_in_ranges_or_as_a_stream(self, bucket, tmp_path):
        key = "a b/é+%2F=x.gz"
        bucket.put(key, b"old")
        bucket.put(key, b"0123456789")
        bucket.download(key, tmp_path / "copy")
        assert bucket.get(key) == b"".join(bucket.stream(key)) == b"0123456789"
        assert (tmp_path / "copy").read_bytes() == b"0123456789"
        ranges = [(2, 3), (7, None), (8, 100), (3, 0), (10, 1)]
        assert [bucket.get(key, *each) for each in ranges] == [b"234", b"789", b"89", b"", b""]
        assert bucket.head(key)[:2] == (key, 10)
        assert bucket.locate(key).endswith(f"/{key}")

    def test_a_missing_object_is_named(self, bucket, tmp_path):
        assert bucket.head("gone") is None
        for read in [
            lambda: bucket.get("gone"),
            lambda: bucket.get("gone", 1, 2),
            lambda: list(bucket.stream("gone")),
            lambda: bucket.download("gone", tmp_path / "copy"),
        ]:
            with pytest.raises(MissingObjectError, match="gone"):
                read()

    @pytest.mark.parametrize("size_bytes", [0, 10, PART_BYTES, PART_BYTES + 12_345])
    def test_create_never_overwrites(self, bucket, size_bytes):
        data = Random(1).randbytes(size_bytes)
        chunks = (data[start : start + 3_000_000] for start in range(0, size_bytes, 3_000_000))
        assert bucket.create("new", chunks)
        assert not bucket.create("new", [bytes(size_bytes), b"other"])
        assert bucket.get("new") == data

    def test_a_stream_that_breaks_leaves_no_object(self, bucket):
        def chunks():
            yield bytes(PART_BYTES + 1)
            raise LookupError

        with pytest.raises(LookupError):
            bucket.create("torn", chunks())
        assert list(bucket.list("")) == []

    def test_replace_needs_the_current_etag(self, bucket):
        bucket.put("manifest", b"1")
        [listed] = bucket.list("manifest")
        assert listed.etag == bucket.head("manifest").etag
        assert bucket.replace("manifest", b"22", listed.etag)
        assert not bucket.replace("manifest", b"333", listed.etag)
        assert not bucket.replace("gone", b"333", listed.etag)
        assert [bucket.get(each.key) for each in bucket.list("")] == [b"22"]

    def test_replace_streams_a_large_object(self, bucket):
        bucket.put("result", b"old")
        etag, chunks = bucket.head("result").etag, [bytes(PART_BYTES), b"new"]
        assert bucket.replace("result", iter(chunks), etag)
        assert not bucket.replace("result", iter([b"late"]), etag)
        assert bucket.get("result", PART_BYTES) == b"new"

    def test_objects_are_listed_in_order_and_deleted(self, bucket):
        keys = ["a/1", "a/2/x", "a/3 &<é>", "ab", "b"]
        for key in reversed(keys):
            bucket.put(key, key.encode())
        assert [each.key for each in bucket.list("a")] == keys[:4]
        assert [(each.key, each.size_bytes) for each in bucket.list("a/2")] == [("a/2/x", 5)]
        bucket.delete([*keys[:3], *(f"gone/{number}" for number in range(1000))])
        bucket.delete([])
        assert [each.key for each in bucket.list("")] == keys[3:]

    def test_a_key_that_s3_refuses_is_refused(self, bucket):
        with pytest.raises(TooLargeError):
            bucket.put("é" * 513, b"")
        with pytest.raises(TooLargeError):
            bucket.create("é" * 513, [b""])
