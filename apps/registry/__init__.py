"""Benchmarks: scenarios that others can install, and the results that they list."""
