"""What a workflow is, apart from any run: its graph, schedule and variables."""
