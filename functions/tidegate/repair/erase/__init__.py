"""Removes the rows that match a condition from a sink or a table, and from all that feeds it."""
