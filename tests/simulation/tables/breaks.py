"""Deliberate breaks, made in the ports. Each takes the real runtime, and gives an `around`."""

import json


def forgetting_commits(rt):
    """A writer whose swap was not confirmed cannot find it in the table, and so repeats it."""

    def around(name, proceed, arguments):
        if name != "objects.get" or not arguments[0].endswith(".metadata.json"):
            return proceed()
        metadata = json.loads(proceed())
        if "tidegate.plan" in metadata["properties"]:
            metadata["properties"]["tidegate.plan"] = "0"
        return json.dumps(metadata).encode()

    return around


def sweeping_by_age(rt):
    """The sweep takes every data file that is older than one of its strays, named or not."""
    bucket = rt.objects.bucket()

    def around(name, proceed, arguments):
        strays = arguments[0] if name == "objects.delete" else ()
        listed = list(bucket.list("_tables/")) if strays else []
        newest_ms = max((each.modified_ms for each in listed if each.key in strays), default=0)
        bucket.delete([e.key for e in listed if "/data/" in e.key and e.modified_ms <= newest_ms])
        return proceed()

    return around
