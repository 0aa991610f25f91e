"""The `chaosstudio` command. It imports Django only when a command needs it.

`main` declares the commands, and each has a module that does its work.
`run`, `explore`, `validate` and `init` work on an experiment file, share `experiments`, and print
through `output`. `up` runs a whole studio under the `supervisor`, and `serve` one process.
"""
