from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("profiles", "0001_initial")]

    operations = [
        migrations.AddField("profile", "follows_file", models.BooleanField(default=False)),
        migrations.AddField("profile", "preset", models.CharField(blank=True, max_length=20)),
    ]
