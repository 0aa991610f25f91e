"""The Django apps, one for each capability."""
