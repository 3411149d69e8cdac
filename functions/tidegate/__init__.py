"""What user code imports. Every other module of this package is private."""

from tidegate.context import Context
from tidegate.errors import Retry, TidegateError

__all__ = ["Context", "Retry", "TidegateError"]
