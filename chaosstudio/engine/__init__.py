"""Runs an agent under faults, and decides what its runs amount to. Nothing here imports Django.

There is one way to run an agent: `executor.Executor.execute`. It has two parameters.

- The **agent**: a command (`agents.command`), or a service at an HTTP address (`agents.http`).
- The **proxy** in front of its tools: a private one in this process (`local`), or the studio's own
  (`apps.execution`).

Two loops call it. `experiments.loop` makes a base run, then runs every profile for every trial,
and applies the gate. `search.loop` chooses each next profile from what the earlier runs showed.
Both save their results through `store.ResultStore`, which is a database in this process or a
hosted studio's REST API.

`assessment.assess` turns one run's record into its score, findings and root cause. An experiment's
runs are assessed by the store that keeps them, and a search's where they are run.

`file` reads the experiment file that describes all of this to `chaosstudio run` and `explore`.
"""
