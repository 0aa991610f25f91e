"""One object of each kind that the API has a route for, so that no route needs listing."""

import re
import uuid

from django.utils import timezone
from django_scopes import scope

REPORTING = {"type": "must_report"}


def kind_in(path):
    """`/runs/{id}/events` takes the id of one of the `runs`."""
    found = re.search(r"(\w+)/\{id\}", path)
    return found and found[1]


def id_of(kind, run):
    """Of an object that belongs to the run's scenario."""
    own = {"runs": run.id, "scenarios": run["scenario"], "profiles": run["profile"]}
    scenario = {"scenario": run["scenario"]}
    in_ci = {"name": "In CI", "targets": [{"name": "shop", "url": "http://shop.test/mcp"}]}
    made = {
        "experiments": ("/experiments", {"scenario": in_ci}),
        "explorations": ("/explorations", {"scenario": in_ci}),
        "verifiers": ("/verifiers", {**scenario, "rule": REPORTING}),
        "previews": ("/verifiers/previews", {**scenario, "rule": REPORTING}),
        "monitors": ("/monitors", {**scenario, "name": "Bot"}),
        "registry": ("/registry", {**scenario, "name": str(uuid.uuid4())}),
    }
    if kind == "results":
        return listing_on(id_of("registry", run), run.api.workspace)
    return own.get(kind) or run.api.post(*made[kind])["id"]


def listing_on(benchmark, workspace, system_name=""):
    from apps.registry.models import Listing

    figures = {"status": "passed", "score": 90, "trials": 1, "overridden": 1, "judge": "builtin"}
    with scope(workspace=workspace):
        own = {"workspace": workspace, "benchmark_id": benchmark, "recorded_by": "client"}
        return str(Listing.objects.create(**own, system_name=system_name, **figures).pk)


def copy_of(row, **changes):
    """Store a copy of a row, with an id of its own."""
    fields = {f.attname: getattr(row, f.attname) for f in row._meta.fields if not f.primary_key}
    twin = type(row)(**fields)
    for name, value in changes.items():
        setattr(twin, name, value)
    twin.save(force_insert=True)
    return twin


def add_copies(run, count):
    """Store newer runs like this one, without their events."""
    from apps.runs.models import Run

    row = Run.find(run.id)
    for _ in range(count):
        copy_of(row, created_at=timezone.now())
