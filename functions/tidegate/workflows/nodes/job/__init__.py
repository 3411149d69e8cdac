"""The `job` node."""
