"""The parts of the `sql` node: its variables, its rows and its `write`."""
