"""Changing a tool's data in every place that the agent might read it."""
