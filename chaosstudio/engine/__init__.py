"""What is done with runs, with no I/O.

`assessment` turns one run's record into its score, findings and root cause. `experiments` puts the
assessments of many runs through a gate, and `search` chooses the faults to try next.
"""
