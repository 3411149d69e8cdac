"""Whether this worker may delete the objects that a repair is about to change.

Its role covers the places that `deploy` knows of, and a bucket's own policy may deny more. Once a
repair has begun to change data it can only go on, so it asks the bucket first.
"""

from collections import defaultdict
from collections.abc import Iterable

from tidegate.backends.ports import RefusedError
from tidegate.repair.turns import RefusalError
from tidegate.runtime.invocation import Runtime

# Named like a sink's objects, so the same rights apply. No object has this time.
_NO_OBJECT = "0000000000000_00000000"


def require_deletable(rt: Runtime, objects: Iterable[tuple[str | None, str]]) -> None:
    """Each is a bucket and a key. It deletes a key that does not exist in each directory."""
    probes: dict[str | None, set[str]] = defaultdict(set)
    for name, key in objects:
        probes[name].add(key[: key.rfind("/") + 1] + _NO_OBJECT)
    for name, keys in probes.items():
        bucket = rt.objects.bucket(name)
        try:
            bucket.delete(sorted(keys))
        except RefusedError:
            # A directory's name may hold a record's value, so it is left out.
            raise RefusalError(
                f"the repair function may not delete some of the sink's objects in "
                f"{bucket.locate('')}; if an earlier `path` or `bucket` left them, allow "
                "s3:GetObject, s3:PutObject and s3:DeleteObject on that path and s3:ListBucket on "
                "its bucket in runtime.policies, and deploy; if not, see the bucket's policy"
            ) from None
