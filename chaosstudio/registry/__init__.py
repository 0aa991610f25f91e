"""Benchmarks: a scenario with its profiles, verifiers and gate, in a form that can be shared.

`content` defines one, `lines` shows and compares versions, and `privacy` finds what must not be
published.
"""
