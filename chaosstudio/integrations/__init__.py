"""Clients of a studio's REST API.

`rest` is the client that they share. `hosted` is the result store of `run` and `explore` when
CHAOSSTUDIO_URL is set, and `mcp_server` offers the API as tools to a coding assistant. The Chaos
Toolkit activities are in `chaosstudio.toolkit`, the name by which experiments load them.
"""
