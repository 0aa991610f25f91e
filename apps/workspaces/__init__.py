"""Tenants, their members and their API keys.

There are three ways into a workspace's scope: `access` for the API, `pages` for the browser, and
`jobs` for the worker. `fairness` limits what one workspace can use, and `audit` records changes.
People get in through `accounts`, by an invitation (`members`), or as the `operator`.
"""
