"""A run beside its base run, and its exports."""
