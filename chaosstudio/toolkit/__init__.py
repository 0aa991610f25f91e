"""Actions and probes for Chaos Toolkit, which calls them as plain functions."""
