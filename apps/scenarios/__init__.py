"""Scenarios, with their targets' secrets, their revisions and their tools.

Secrets are stored encrypted, apart from the spec. An experiment file replaces a scenario only while
that one follows the file, and is otherwise kept as one of its `revisions`. `endpoints` gives a
scenario URLs that outlive its runs.
"""
