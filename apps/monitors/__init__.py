"""Monitors: an agent's results over time, alerts when they fall, and runs on a schedule.

A monitor follows the results of one scenario, whoever made them. It raises an `Alert` by the rules
in `chaosstudio.monitoring`, and sends it as a `Delivery`. If it has the agent's address, each tick
of its schedule starts a `Round`, which is one experiment.

`readings` loads the results. `alerting` checks new ones for a regression, and has `failures` and
`budgets` check them too. `status` and `history` give what the pages and the API show.
"""
