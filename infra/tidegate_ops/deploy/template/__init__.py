"""Decides the SAM template of a project. It does no I/O."""
