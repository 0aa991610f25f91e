"""The home page, which says what needs attention, and for a new workspace the sample experiment.

`agents` finds the agents that ran lately, and has `checking` summarise each. `overview` adds what
their monitors know. `services` runs the sample, and compares its agents.
"""
