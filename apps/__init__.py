"""The studio: the Django apps behind the pages, the REST API and the worker.

In an app, `models` has the tables. `services`, and other modules named for their subject, hold the
rules and make every write; they refuse by raising an error of `base.errors`. `api` (JSON, for an
API key), `views` (pages, for a member) and `tasks` (Celery) are thin callers of those.

An app imports only those before it in this order, except from its `api` and `views`: base,
workspaces, scenarios, profiles, verifiers, runs, judging, diagnosis, comparison, experiments,
investigate, monitors, exploration, registry, execution, welcome, operations. The linter holds that.

A tenant's rows are `Owned` by a workspace, and a query outside a workspace's scope raises.
`WorkspaceView`, `@page` and `Job` each enter the scope, so services never filter by workspace.

Slow work is a job: a service saves a pending row and queues its id, and a worker takes a lease on
the row. `workspaces.jobs` explains that, and `operations.tasks` lists every job.
"""
