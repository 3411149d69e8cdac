"""Pushes events from the journal to workflows, functions and forwards, and cleans the journal."""
