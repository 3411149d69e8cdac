"""Hands records to a pipe without its real source, for `send` and `invoke`."""
