"""Outbound connections other than the proxy's, and what guards them.

`egress` says which addresses may be dialled, and holds httpx to that. Three clients
use it: `discovery` lists a target's tools, `llm_judge` asks a judge, and `posting` sends webhooks.
`secrets` encrypts what is stored, `decoding` undoes compression, and `scraping` serves metrics.
"""
