"""An agent's results over time: regressions, objectives and the error budget."""
