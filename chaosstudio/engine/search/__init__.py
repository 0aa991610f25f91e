"""Searching for the faults that break an agent. Whoever plays the runs lives elsewhere."""
