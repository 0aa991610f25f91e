"""Showing a run that has ended, beside its base run or another run.

`overview`, `timeline` and `graph` prepare what is shown. `run_page` renders it as a page, and
`packet` as a PDF. `exports` makes a run's files through `documents`, which other apps use too.
`sharing` and `shared_export` are for a reviewer who has only a link.
"""
