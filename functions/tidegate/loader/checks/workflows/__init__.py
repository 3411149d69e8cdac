"""The checks of workflows."""
