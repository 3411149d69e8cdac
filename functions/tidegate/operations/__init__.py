"""What the command line, the API and the console can ask for."""
