import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Scenario",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=200)),
                ("spec", models.BinaryField()),
                ("locked_headers", models.BinaryField(null=True)),
                ("catalog", models.BinaryField()),
                ("gate", models.BinaryField()),
                ("discovered_at", models.DateTimeField(null=True)),
                ("archived", models.BooleanField(default=False)),
                ("endpoint_id", models.UUIDField(null=True)),
                ("locked_endpoint_token", models.BinaryField(null=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
