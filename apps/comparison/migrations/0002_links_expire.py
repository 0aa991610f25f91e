from datetime import datetime, timedelta

from django.db import migrations, models
from django.utils import timezone


def in_thirty_days() -> datetime:
    return timezone.now() + timedelta(days=30)


class Migration(migrations.Migration):
    dependencies = [("comparison", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="sharelink",
            name="expires_at",
            field=models.DateTimeField(db_index=True, default=in_thirty_days),
            preserve_default=False,
        ),
        migrations.RemoveConstraint("export", "one_export"),
        migrations.AddField("export", "is_shared", models.BooleanField(default=False)),
        migrations.AddConstraint(
            model_name="export",
            constraint=models.UniqueConstraint(
                fields=("run", "format", "version", "is_shared"), name="one_export"
            ),
        ),
    ]
