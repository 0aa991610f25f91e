"""The first-run page, and the sample experiment behind it."""
