"""The `sql` node."""
