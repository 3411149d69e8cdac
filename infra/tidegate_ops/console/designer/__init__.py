"""Edits the workflows of a local project, changing as little of its files as it can."""
