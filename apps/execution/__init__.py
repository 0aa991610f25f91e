"""The studio's side of the engine. It has no models of its own.

`store` is the engine's result store on this database, and `proxy` lets the engine use the studio's
proxy. `jobs` joins the two with an agent's HTTP address, so that a worker runs a monitor's
experiment, or a search, with the same loops as the command line.
"""
