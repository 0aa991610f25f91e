"""Judging runs in the worker, and storing the verdicts.

`services` judges a run that has ended, and again after a rescore or an override. `judges` chooses
the workspace's judge, and `calibrations` measures it. `history` reads the results back.
"""
