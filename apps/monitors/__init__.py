"""An agent's results over time, alerts when they fall, and runs on a schedule."""
