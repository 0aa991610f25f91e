import uuid

from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    dependencies = [("scenarios", "0002_forbid_silent_failure"), ("workspaces", "0001_initial")]

    operations = [
        migrations.AddField("scenario", "follows_file", models.BooleanField(default=False)),
        migrations.AddField("scenario", "locked_urls", models.BinaryField(null=True)),
        migrations.CreateModel(
            "Revision",
            [
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=timezone.now)),
                ("number", models.PositiveIntegerField()),
                ("spec", models.BinaryField()),
                ("gate", models.BinaryField()),
                ("author", models.CharField(max_length=300)),
                ("from_file", models.BooleanField(default=False)),
                ("locked_targets", models.BinaryField(null=True)),
                ("scenario", models.ForeignKey("scenarios.scenario", models.CASCADE, "+")),
                ("workspace", models.ForeignKey("workspaces.workspace", models.CASCADE, "+")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("scenario", "number"), name="one_revision")
                ],
            },
        ),
    ]
