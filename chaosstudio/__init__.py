"""Chaos Studio: break an agent's tools on purpose, and score how it coped."""
