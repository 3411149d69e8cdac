"""Intake, the journal and delivery."""
