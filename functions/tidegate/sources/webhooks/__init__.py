"""The parts of the `http` source: its request, guards, bodies and CloudEvents."""
