from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("profiles", "0002_follows_file")]

    operations = [
        migrations.AddField("profile", "preset", models.CharField(blank=True, max_length=20)),
    ]
