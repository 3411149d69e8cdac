"""Writes the JSON Schema and the reference page of the project file from its models."""
