"""Finds a pipe's archived and failed records, and says what became of each."""
