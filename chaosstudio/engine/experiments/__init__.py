"""Runs made together: what is asked of them, and what they add up to."""
