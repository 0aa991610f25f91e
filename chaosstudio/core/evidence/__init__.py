"""From a run's record to episodes, and the facts that bear on each."""
