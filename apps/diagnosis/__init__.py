"""A run's root cause and postmortem, and trying a rule on past runs."""
