"""A round whose worker stopped no longer counts as a failure of the agent."""

from django.db import migrations
from django.db.migrations.state import StateApps


def mark_interrupted(apps: StateApps, schema_editor: object) -> None:
    rounds = apps.get_model("monitors", "Round").objects
    stopped = rounds.filter(problem="The worker stopped during this experiment.")
    stopped.update(was_interrupted=True, problem="")


class Migration(migrations.Migration):
    dependencies = [("monitors", "0003_interrupted_rounds")]

    operations = [migrations.RunPython(mark_interrupted, migrations.RunPython.noop)]
