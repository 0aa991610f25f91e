"""Experiments, as the studio stores them.

An `Experiment` holds its plan and its result, and a `Trial` gives each run its place in one.
`services` are the steps of the engine's loop, which a client takes through `api` and the studio
through `apps.execution`. `results` applies the gate to the stored runs.
"""
