"""One schema for many records: how it is inferred, how it may grow, and how values are kept."""
