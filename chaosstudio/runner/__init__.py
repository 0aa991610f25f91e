"""Running an experiment: the agent, with a proxy of its own beside it."""
