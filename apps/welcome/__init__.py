"""The home page: a `dashboard` of recent agents, or for a new workspace the sample experiment.

`services` runs the sample, and compares its agents.
"""
