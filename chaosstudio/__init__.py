"""Chaos Studio: break an AI agent's tools on purpose, and score how it coped.

One call takes this way to its verdict:

1. `engine` starts the agent, with the proxy's URLs in place of its tools' own.
2. `proxy` gets the call, and a package in `protocols` says what it is.
3. `faults` says whether one of the profile's injections fires, and what it does to the reply.
4. `journal` keeps the call as an event until the studio has stored it.
5. `judge` gives each faulted call a verdict, and `diagnosis` finds the cause of a bad one.
6. `engine` holds the scores of all runs against the gate.

`domain` has the values that they share. The Django project's settings are here too, and its apps
are in `apps`. docs/development.md lists every package.
"""
