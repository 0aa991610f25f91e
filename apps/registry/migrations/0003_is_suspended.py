from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("registry", "0002_is_unsafe")]

    operations = [
        migrations.AddField("listing", "is_suspended", models.BooleanField(default=False))
    ]
