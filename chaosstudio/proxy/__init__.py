"""The stateless worker between an agent and its targets."""
