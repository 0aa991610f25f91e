"""Ready-made profiles. All but `standard` are fitted to the base run's calls (`baseline`)."""
