"""How readers outside Tidegate learn what a sink has published."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from tidegate.lake.periods import Period
from tidegate.sinks.state import Published


class Committer(Protocol):
    """Is told of one sink's published files and sealed periods.

    The writer calls it first and records the step afterwards. So any call may be repeated after a
    crash, and a writer that was frozen may make an old call after newer ones. Neither may change
    what readers see. If a call raises, the step is not recorded, and is tried again.
    """

    def commit_files(self, files: Mapping[int, Published]) -> None:
        """These files are whole in their bucket. Files of invalid records are left out.

        Each has a number that stays the same in a repeat, and is higher than those of the sink's
        earlier files. A repeat may bring newer files along with the old.
        """

    def commit_period(self, period: Period, revision: int, files: Sequence[Published]) -> None:
        """The period is sealed with exactly these files, all of which have been committed.

        Revisions count from 1, and one revision always has the same files, oldest first.
        """

    def amend_period(self, period_id: str) -> None:
        """A rewrite has changed the period's files, but not its rows. The catalog has today's.

        It makes no revision. The period may not have been sealed yet.
        """
