"""Keep each profile's gates and the number of base runs, as the last experiment file had them."""

import json
from typing import Any

from django.db import migrations, models
from django.db.migrations.state import StateApps


def settings_of(experiments: Any) -> bytes:
    gates: dict[str, list[object]] = {}
    for lineup in experiments.values_list("lineup", flat=True).iterator(100):
        for planned in json.loads(bytes(lineup))["profiles"]:
            own = [gate | {"max_drop": None} for gate in planned["gates"]]
            gates.setdefault(planned["profile"]["name"], own)
    last = experiments.first()
    base_trials = json.loads(bytes(last.plan))["base_trials"] if last else 1
    kept = [(name, own) for name, own in gates.items() if own][:200]
    settings = {
        "profile_gates": dict(kept),
        "base_trials": base_trials if base_trials > 1 else None,
    }
    return json.dumps(settings).encode()


def fill_settings(apps: StateApps, schema_editor: object) -> None:
    scenarios = apps.get_model("scenarios", "Scenario").objects
    experiments = apps.get_model("experiments", "Experiment").objects.order_by("-created_at")
    for pk in list(scenarios.values_list("pk", flat=True)):
        of_files = experiments.filter(scenario=pk, recorded_by="client").exclude(lineup=None)
        scenarios.filter(pk=pk).update(settings=(settings := settings_of(of_files)))
        apps.get_model("scenarios", "Revision").objects.filter(scenario=pk).update(
            settings=settings
        )


class Migration(migrations.Migration):
    dependencies = [("scenarios", "0005_first_revisions"), ("experiments", "0001_initial")]

    operations = [
        migrations.AddField("scenario", "settings", models.BinaryField(default=b"{}"), False),
        migrations.AddField("revision", "settings", models.BinaryField(default=b"{}"), False),
        migrations.RunPython(fill_settings, migrations.RunPython.noop),
    ]
