"""Benchmarks: versioned scenarios that other workspaces can install, and their results.

`services` publishes, imports and installs one, and refuses any that holds a secret.
`listings` shows an experiment's result beside it, and `files` exports it.
"""
