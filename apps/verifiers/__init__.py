"""A scenario's verifiers: the user's own rules, which its runs must keep.

This app stores and edits them. `chaosstudio.judge.verifiers` checks them, and `apps.diagnosis`
drafts one from a verdict and tries it on past runs.
"""
