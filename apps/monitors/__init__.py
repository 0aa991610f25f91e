"""Monitors: an agent's results over time, alerts when they fall, and runs on a schedule.

A monitor follows the results of one scenario, whoever made them. It raises an `Alert` by the rules
in `chaosstudio.monitoring`, and sends it as a `Delivery`. If it has the agent's address, each tick
of its schedule starts a `Round`, which is one experiment.
"""
