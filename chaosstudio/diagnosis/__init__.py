"""From a run's verdicts to their root cause, and a fix."""
