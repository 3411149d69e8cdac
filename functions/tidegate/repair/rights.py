"""Whether this worker may delete the objects that a repair is about to change.

Its role covers the places that `deploy` knows of, and a bucket's own policy may deny more. Once a
repair has begun to change data it can only go on, so it asks the bucket first.
"""

from collections import defaultdict
from collections.abc import Iterable

from tidegate.backends.ports import RefusedError
from tidegate.repair.turns import RefusalError
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.state import Published

# Named like a sink's objects, so the same rights apply. No object has this time.
_NO_OBJECT = "0000000000000_00000000"


def require_deletable(rt: Runtime, objects: Iterable[Published]) -> None:
    """It deletes a key that does not exist in each directory."""
    probes: dict[str | None, set[str]] = defaultdict(set)
    for each in objects:
        probes[each.bucket].add(each.key[: each.key.rfind("/") + 1] + _NO_OBJECT)
    for name, keys in probes.items():
        try:
            rt.objects.bucket(name).delete(sorted(keys))
        except RefusedError:
            # A directory's name may hold a record's value, so it is left out.
            place = f"bucket {name}" if name else "the lake"
            raise RefusalError(
                f"the repair function may not delete some of the sink's objects in {place}; if an "
                "earlier `path` or `bucket` left them, allow s3:GetObject, s3:PutObject, "
                "s3:DeleteObject and s3:ListBucket there in runtime.policies, and deploy; "
                "if not, see the bucket's own policy"
            ) from None
