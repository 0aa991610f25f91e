from django.db import migrations, models

USER = models.ForeignKey("workspaces.user", models.SET_NULL, null=True, related_name="+")
MEMBER = models.ForeignKey("workspaces.membership", models.CASCADE, null=True, related_name="+")


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0001_initial")]

    operations = [
        migrations.AddField("apikey", "created_by", USER),
        migrations.AddField("invitation", "created_by", MEMBER),
        migrations.AddField("invitation", "closed_to", models.JSONField(default=list)),
    ]
