from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="run", name="kept_until", field=models.DateTimeField(null=True)
        ),
    ]
