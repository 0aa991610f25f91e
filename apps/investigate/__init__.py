"""How often each fault and verdict occurs, across a workspace's runs.

`counting` sums the `Reaction` rows that judging stores, so no run is read. `charts` draws the sums.
"""
