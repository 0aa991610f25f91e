"""`init --from-trace`: an experiment file that reproduces the failure in a trace.

`incident` reads the user's messages, the calls and their failures from a trace. `mocks` and
`injections` turn those into a file's targets and its profile. `drafting` puts them into a draft.
"""
