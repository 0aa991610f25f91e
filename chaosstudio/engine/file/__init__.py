"""The experiment file, `chaos.yaml`.

`schema` is the file as it is written. `setup` joins it to its folder and its environment: it fills
in the `variables` at their `places`, tells `secrets` from data, and gives both what really runs and
what may be stored. `other_files` reads what it names, such as the agent's own `client_config`.
`checks` finds its mistakes, and `state_checks` those in its use of the `state` folder.
"""
