"""A scored run whose expectations all held has solved its task, even if the agent then crashed."""

from django.db import migrations
from django.db.migrations.state import StateApps

from chaosstudio.data.base_models import unpack
from chaosstudio.engine.assessment import Summary


def mark_solved(apps: StateApps, schema_editor: object) -> None:
    runs = apps.get_model("runs", "Run").objects
    unsolved = runs.filter(solved=False, score__isnull=False, summary__isnull=False)
    stored = unsolved.values_list("pk", "summary").iterator(100)
    for pk in [pk for pk, summary in stored if unpack(Summary, bytes(summary)).task_score == 100]:
        runs.filter(pk=pk).update(solved=True)


class Migration(migrations.Migration):
    dependencies = [
        ("monitors", "0004_mark_interrupted_rounds"),
        ("runs", "0003_pieces_and_follow_ups"),
    ]

    operations = [migrations.RunPython(mark_solved, migrations.RunPython.noop)]
