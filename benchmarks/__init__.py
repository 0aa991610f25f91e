"""Measurements of speed and memory. `make verify` runs them."""
