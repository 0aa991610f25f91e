"""The life cycle of a run, and its events."""
