"""The Verifier Factory: the rules that a scenario's runs must keep."""
