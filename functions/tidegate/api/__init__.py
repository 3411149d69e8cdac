"""The operations as HTTP routes, for programs and for the console."""
