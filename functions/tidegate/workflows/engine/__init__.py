"""Moves a run forward: applies the rules, executes nodes and sends notifications."""
