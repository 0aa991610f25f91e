"""Running an experiment file on this machine.

`environment` builds an executor from the file: its agent, its hooks, and a `proxy` that runs in
this process, on loopback, with a journal in a `scratch` folder. It also lists the targets'
tools first. A stdio target is started for each run by `stdio`, and the agent reaches it through
the small relay in `pipe`. `intercept` reaches the targets whose addresses the agent keeps.
`state` gives each run its own copy of the scenario's folder, and reads what the run changed.
"""
