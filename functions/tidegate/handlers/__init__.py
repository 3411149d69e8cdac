"""The template's entry points: one thin file a function."""
