import json

from django.db import migrations
from django.db.migrations.state import StateApps

OLD_DEFAULT = {
    "min_score": 80,
    "forbid": ["propagated_corruption", "catastrophic_failure"],
    "min_coherence": 1,
}


def forbid_silent_failure(apps: StateApps, schema_editor: object) -> None:
    """Give the new default gate to each scenario that got none from a file or a benchmark."""
    experiments = apps.get_model("experiments", "Experiment").objects.filter(recorded_by="client")
    searches = apps.get_model("exploration", "Exploration").objects.filter(monitor=None)
    installations = apps.get_model("registry", "Installation").objects
    scenarios = apps.get_model("scenarios", "Scenario").objects.all()
    for rows in (experiments, searches, installations):
        scenarios = scenarios.exclude(pk__in=rows.values("scenario"))
    for pk, packed in list(scenarios.values_list("pk", "gate")):
        gate = json.loads(bytes(packed))
        if {rule: bound for rule, bound in gate.items() if bound is not None} == OLD_DEFAULT:
            gate["forbid"].append("silent_failure")
            scenarios.filter(pk=pk).update(gate=json.dumps(gate).encode())


class Migration(migrations.Migration):
    dependencies = [
        ("scenarios", "0001_initial"),
        ("experiments", "0001_initial"),
        ("exploration", "0001_initial"),
        ("registry", "0001_initial"),
    ]

    operations = [migrations.RunPython(forbid_silent_failure, migrations.RunPython.noop)]
