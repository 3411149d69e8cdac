"""Kafka, self-managed or MSK."""
