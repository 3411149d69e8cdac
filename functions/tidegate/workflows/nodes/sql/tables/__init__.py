"""Writes a `sql` node's result to an Iceberg table."""
