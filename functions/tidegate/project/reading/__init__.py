"""Turns the text of a project file into a project and its mistakes. Lambda never imports it."""
