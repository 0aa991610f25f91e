from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("monitors", "0002_lock_url_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="round",
            name="was_interrupted",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.CharField(
                choices=[
                    ("regression", "Regression"),
                    ("recovery", "Recovery"),
                    ("accepted", "Accepted"),
                    ("closed", "Closed"),
                    ("failing", "Failing"),
                    ("working", "Working"),
                    ("budget_spent", "Budget spent"),
                    ("budget_restored", "Budget restored"),
                    ("test", "Test"),
                ],
                max_length=20,
            ),
        ),
    ]
