"""The scenario's `state` folder, on this machine.

`runs` has `copies` read the user's folder once, and gives each run a copy. When a run has
ended, `changes` sets its copy against the fixtures: `databases` by row, and `documents` by object
or by line. The judge compares the results of two runs, in `judge.state`.
"""
