"""Searches for the faults that break an agent, as the studio keeps and plays them."""
