"""How often a fault or a reaction occurs, across a workspace's runs."""
