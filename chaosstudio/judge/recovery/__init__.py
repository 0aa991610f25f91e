"""Whether a later call made up for a failed one. Verdicts, verifiers and diagnosis all ask here.

`finder` tries retries, repeated writes and declared fallbacks, then `read_backs` for a write and
`rereads` for a read, and gives a `Recovery` (`base`). `forecast` says if a retry would have worked.
"""
