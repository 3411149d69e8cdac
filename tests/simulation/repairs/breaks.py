"""Deliberate breaks, made in the ports. Each takes the real runtime, and gives an `around`."""

from tidegate.repair import jobs


def _hiding(kind, partition):
    def sabotage(rt):
        def around(name, proceed, arguments):
            job = name == "table.query" and arguments[0] == partition and jobs.current(rt)
            return iter(()) if job and job.report.kind == kind else proceed()

        return around

    return sabotage


replaying_one_pipe = _hiding("replay", "archive#queue")
sparing_an_archive = _hiding("erase", "archive#topic")
