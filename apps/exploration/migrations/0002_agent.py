from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("exploration", "0001_initial")]

    operations = [
        migrations.AddField("exploration", "agent", models.BinaryField(null=True)),
        migrations.AddField("exploration", "locked_secrets", models.BinaryField(null=True)),
    ]
