"""Profiles and the standard suite."""
