"""What every app builds on. It knows nothing of workspaces, and has no tables.

- For services: `errors`, `fields`, `mail`, and for background work `queueing`.
- For the API: `rest`, `paging` and `openapi`.
- For pages: `rendering`, `forms`, `charts`, and the filters in `templatetags`.
"""
