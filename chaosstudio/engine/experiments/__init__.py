"""Experiments: runs that are made together, and pass or fail a gate.

`plan` says what is to be run. `loop` runs it: first a base run with no faults for each case, to
which `base_runs` and `presets` fit the profiles, and then each profile once for each trial.

`gate` turns the judged `trials` into the `result`. It applies the `checks` to all runs together
and to each profile's, and `case_gate` applies them to each case's. `variants` compares several
experiments.
"""
