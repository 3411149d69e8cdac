"""Searches both buckets and the store for the name of a person who was erased."""

import re
from collections import defaultdict
from pathlib import Path

from tests.repair.search import items_with, places_of
from tests.simulation.repairs.world import PIPES

# What each place in `remaining` stands for.
_NAMED = {
    r"the archive of pipe (\w+)": r"archive[/#]{0}|inbox[/#]{0}|journal#{0}",
    r"the failures of pipe (\w+)": r"failed[/#]{0}",
    r"work files of pipe (\w+)": r"(inbox|journal|failed)/{0}",
    r"work files of table (\w+)": r"_tables/{0}",
    r"(main)$": r"main|queue|(inbox|journal)[/#]topic",
    r"(copy)$": r"copy|(inbox|journal)[/#]topic",
}


class Traces:
    def __init__(self, rt, orders):
        self._orders, self._folder = orders, Path(rt.objects.state.locate("")).parent
        self._cleared = defaultdict(set)  # by person, the sinks
        self._unjudged = set()  # the people of whom an erase has left what it could not read

    def check_erased(self, job, places, has_unreadable):
        """Returns the state that was reached."""
        who = job.who
        if not job.is_at_rest:
            return "an erase races its person's orders"
        self._cleared[who].add(job.sink)
        self._unjudged |= {who} if has_unreadable else set()
        spared = PIPES.keys() - self._holders(who)
        patterns = [
            pattern.format(found[1])
            for place in places
            for name, pattern in _NAMED.items()
            if (found := re.match(name, place))
            if who in self._unjudged or not (place in spared or place.startswith("the "))
        ]
        left = [each for each in self._find(who) if not any(re.search(p, each) for p in patterns)]
        assert not left, f"{who} is left in {left}, and {job.id} names only {places}"
        return "an erase leaves a named place" if patterns else "an erase leaves nothing"

    def check_gone(self):
        """Once the sweeps have passed."""
        for who in self._cleared.keys() - self._unjudged:
            assert self._holders(who) or not (left := self._find(who)), f"{who} is back in {left}"

    def _holders(self, who):
        pipes = {each["pipe"] for each in self._orders.of(who)}
        return {sink for sink, own in PIPES.items() if pipes & set(own)} - self._cleared[who]

    def _find(self, who):
        files = (each for top in ("buckets", "state") for each in places_of(who, self._folder / top))
        return [*files, *items_with(who.encode(), self._folder / "store.sqlite")]
