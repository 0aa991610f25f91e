"""What the agent did between its calls, in its own account."""
