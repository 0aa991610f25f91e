"""The source of the calibration cases. `python -m corpus.record` rebuilds the bundle from it.

The labels are model-labelled, by the rules in docs/scoring.md. The answers were written without
regard to any judge, so never reword one because of the verdict that it gets.

A case's part is its folder in `scripts/`. Work on a judge may use `tuning/`. `held_out/` only
measures: once a world there has guided a change to a judge, move it to `tuning/`.
"""
