"""Scenarios, with their targets' secrets, their revisions and their tools.

Secrets are stored encrypted, apart from the spec. An experiment file replaces a scenario only while
that one follows the file, and is otherwise kept as one of its `revisions`. `endpoints` gives a
scenario URLs that outlive its runs. Pages and the API change a scenario through
`apps.verifiers.scenario_edits`, so that profiles and verifiers follow a renamed target.
"""
