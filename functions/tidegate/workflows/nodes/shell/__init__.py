"""Prepares a `shell` node's script."""
