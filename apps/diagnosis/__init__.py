"""Why a run went wrong, and how to catch that next time.

`postmortems` serves a run's root cause, with a model's account of it. `previews` drafts a verifier
from a verdict, and tries a rule on past runs. Both do the slow part as a job.
"""
