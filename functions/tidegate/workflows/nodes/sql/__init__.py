"""The parts of the `sql` node: its variables, its views and its `write`."""
