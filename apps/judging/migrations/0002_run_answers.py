import uuid

from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    dependencies = [
        ("judging", "0001_initial"),
        ("runs", "0001_initial"),
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            "RunAnswers",
            [
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=timezone.now)),
                ("answers", models.BinaryField()),
                ("run", models.OneToOneField("runs.run", models.CASCADE, related_name="+")),
                ("workspace", models.ForeignKey("workspaces.workspace", models.CASCADE, "+")),
            ],
        ),
    ]
