"""The kinds of agent that the executor can run. Each implements `executor.Agent`.

`command` starts a process for each run, and tells it its endpoints in environment variables.
`processes` makes sure that none outlives its run, and `wrapped_tests` reads the result when the
command is a test runner. `http` posts the task and the endpoints to a running service.
`pytest_test` has the pytest plugin run a test in the user's own process.

`config_redirect` leads a command that reads its own file of MCP servers to the proxy, with a
`mount` and a `forwarder`, or else with `shims`.
"""
