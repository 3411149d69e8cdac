"""What `send` does: reads a file of payloads, and delivers them as a source would."""
