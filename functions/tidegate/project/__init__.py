"""The project file's model and checks."""
