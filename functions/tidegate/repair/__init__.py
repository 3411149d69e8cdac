"""Replay and erase, which change what has been published, and trace, which explains a record."""
