"""Experiments: runs that are made together, and pass or fail a gate.

`plan` says what is to be run. `loop` runs it: first a base run with no faults, which must pass
and to which `presets` fits the profiles, and then each profile once for each trial.
`gate` turns the judged runs into the `result`.
"""
