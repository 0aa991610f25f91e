"""Agents with planted bugs, and the tools that they use, on which a search is measured."""
