"""Errors that are shown as a message, never as a traceback."""


class TidegateError(Exception):
    """An operation failed. The message names the place, the cause and the fix."""


class UsageError(TidegateError):
    """What was asked for makes no sense as it was written."""


class NotFoundError(UsageError):
    """No pipe, sink, workflow, run or node has that name."""


class UnavailableError(TidegateError):
    """A store or a service did not answer. A write may or may not have happened."""


class Retry(TidegateError):
    """Raise this in a transform to have the record tried again, not quarantined."""
