"""The parts of the `sql` node: its variables and its `write`."""
