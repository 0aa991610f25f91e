"""The source of the calibration cases. `python -m corpus.record` rebuilds the bundle from it.

The labels are model-labelled, by the rules in docs/scoring.md. The answers were written without
regard to any judge, so never reword one because of the verdict that it gets.
"""
