"""What every app builds on. It knows nothing of workspaces, and has no tables.

- For services: `errors`, `fields`, `mail`, and for background work `leases` and `waking`.
- For the API: `rest`, `paging` and `openapi`.
- For pages: `rendering`, `drafts`, `charts`, and the filters in `templatetags`.
"""
