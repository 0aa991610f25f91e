"""The `chaosstudio` command. It imports Django only when a command needs it."""
