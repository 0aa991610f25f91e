"""Judging runs, and keeping the verdicts."""
