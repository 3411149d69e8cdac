"""The rows that a view shows: in a sink's objects, or in a table."""
