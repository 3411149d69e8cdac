"""Checks of a whole project, which run when the file is loaded and never in Lambda."""
