"""Runs a project on this machine, on the embedded backend."""
