"""Buffers each sink's records, publishes them as objects, and seals periods."""
