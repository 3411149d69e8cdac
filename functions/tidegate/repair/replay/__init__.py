"""Rebuilds a sink's periods from the archives of its pipes."""
