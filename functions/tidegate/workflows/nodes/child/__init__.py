"""What runs in the child process that executes code for a worker."""
