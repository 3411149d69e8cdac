"""What user code imports. Every other module of this package is private."""

from tidegate.errors import Retry, TidegateError

__all__ = ["Retry", "TidegateError"]
