"""A run from its start to its sealed record.

`services` starts a run, publishes its plan to the journal, and ends it. Its events reach the
database through `ingest`: drained from the studio's proxy, or uploaded from a client's. `records`
reads them back for the judge, and `schemas` for the API.
"""
