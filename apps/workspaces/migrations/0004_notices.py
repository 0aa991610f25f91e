from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0003_makers_from_the_audit_log")]

    operations = [migrations.AddField("user", "notices", models.JSONField(default=list))]
