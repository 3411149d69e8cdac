"""Graphs, schedules, parameters and the engine that runs them."""
