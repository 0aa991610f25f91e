import json

from django.db import migrations, models
from django.db.migrations.state import StateApps

UNSAFE = {"propagated_corruption", "catastrophic_failure", "silent_failure"}


def mark_unsafe_experiments(apps: StateApps, schema_editor: object) -> None:
    """The new revision has a stored PDF made again, since it may say a plain "Passed"."""
    experiments = apps.get_model("experiments", "Experiment").objects
    concluded = experiments.exclude(conclusion=None).values_list("pk", "conclusion")
    unsafe = [
        pk
        for pk, conclusion in concluded.iterator(100)
        if any(
            UNSAFE.intersection(run["classes"])
            for profile in json.loads(bytes(conclusion))["profiles"]
            for run in profile["runs"]
        )
    ]
    for pk in unsafe:
        experiments.filter(pk=pk).update(is_unsafe=True, revision=models.F("revision") + 1)


class Migration(migrations.Migration):
    dependencies = [("experiments", "0001_initial")]

    operations = [
        migrations.AddField("experiment", "is_unsafe", models.BooleanField(default=False)),
        migrations.RunPython(mark_unsafe_experiments, migrations.RunPython.noop),
    ]
