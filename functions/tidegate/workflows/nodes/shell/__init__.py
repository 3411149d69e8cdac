"""The `shell` node."""
