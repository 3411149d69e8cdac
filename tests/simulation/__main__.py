"""`python -m tests.simulation --seeds 10000`, or `--first 4711 --seeds 1` to replay one."""

import argparse
import logging
import signal
import sys
import traceback
from multiprocessing import Pool

import tests.conftest  # noqa: F401 (sets the dummy AWS keys)
from tests.simulation.simulation import simulate

_STUCK_AFTER_CPU_S = 15


class Stuck(BaseException):
    """Not an `Exception`, which a worker would take for its own failure."""


def raising_stuck(*_):
    raise Stuck("the work does not end")


def failure_of(seed):
    logging.disable()
    signal.signal(signal.SIGVTALRM, raising_stuck)
    signal.setitimer(signal.ITIMER_VIRTUAL, _STUCK_AFTER_CPU_S)
    try:
        simulate(seed)
    except (Exception, Stuck):
        return f"seed {seed}: {traceback.format_exc(limit=-14)}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int)
    given = parser.parse_args()
    failed = 0
    with Pool(given.processes) as pool:
        seeds = range(given.first, given.first + given.seeds)
        for failure in filter(None, pool.imap(failure_of, seeds, chunksize=5)):
            failed += 1
            print(failure, flush=True)
    print(f"{given.seeds - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
