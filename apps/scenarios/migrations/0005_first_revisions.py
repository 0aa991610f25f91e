"""Give each scenario its first revision, and mark what is still just as a file left it."""

import json
from typing import Any

from django.db import migrations
from django.db.migrations.state import StateApps


def first_revisions(apps: StateApps, schema_editor: object) -> None:
    scenarios = apps.get_model("scenarios", "Scenario").objects
    revisions = apps.get_model("scenarios", "Revision").objects
    watched = set(apps.get_model("monitors", "Monitor").objects.values_list("scenario", flat=True))
    for pk in list(scenarios.values_list("pk", flat=True)):
        scenario = scenarios.get(pk=pk)
        spec = without_headers(json.loads(bytes(scenario.spec)))
        from_file = spec == spec_of_last_file(apps, scenario)
        if from_file and pk not in watched and scenario.locked_headers is None:
            scenarios.filter(pk=pk).update(follows_file=True)
        if pk not in watched:  # A monitor goes on playing all that it played.
            mark_profiles(apps, scenario)
        revisions.create(
            workspace_id=scenario.workspace_id,
            scenario=scenario,
            number=1,
            spec=json.dumps(spec).encode(),
            gate=scenario.gate,
            author="an earlier release",
            from_file=from_file,
        )


def without_headers(spec: dict[str, Any]) -> dict[str, Any]:
    return spec | {"targets": [target | {"headers": None} for target in spec["targets"]]}


def client_experiments(apps: StateApps, scenario: Any) -> Any:
    rows = apps.get_model("experiments", "Experiment").objects
    return rows.filter(scenario=scenario, recorded_by="client").order_by("-created_at")


def spec_of_last_file(apps: StateApps, scenario: Any) -> dict[str, Any] | None:
    searches = apps.get_model("exploration", "Exploration").objects
    of_clients = searches.filter(scenario=scenario, monitor=None).order_by("-created_at")
    lasts = [rows.first() for rows in (client_experiments(apps, scenario), of_clients)]
    last = max(filter(None, lasts), key=lambda row: row.created_at, default=None)
    return without_headers(json.loads(bytes(last.plan))["scenario"]) if last else None


def mark_profiles(apps: StateApps, scenario: Any) -> None:
    profiles = apps.get_model("profiles", "Profile").objects.filter(scenario=scenario)
    sent: dict[str, object] = {}
    experiments = client_experiments(apps, scenario).exclude(lineup=None)
    for ids, lineup in experiments.values_list("profile_ids", "lineup").iterator(100):
        for pk, entrant in zip(ids, json.loads(bytes(lineup))["profiles"], strict=True):
            sent.setdefault(pk, entrant["profile"])
    stored = profiles.values_list("pk", "spec")
    unchanged = [pk for pk, spec in stored if json.loads(bytes(spec)) == sent.get(str(pk))]
    profiles.filter(pk__in=unchanged).update(follows_file=True)


class Migration(migrations.Migration):
    dependencies = [
        ("scenarios", "0004_lock_url_keys"),
        ("profiles", "0002_follows_file"),
        ("monitors", "0001_initial"),
    ]

    operations = [migrations.RunPython(first_revisions, migrations.RunPython.noop)]
