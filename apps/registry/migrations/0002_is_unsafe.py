from django.db import migrations, models
from django.db.migrations.state import StateApps


def mark_unsafe_listings(apps: StateApps, schema_editor: object) -> None:
    listings = apps.get_model("registry", "Listing").objects
    listings.filter(experiment__is_unsafe=True).update(is_unsafe=True)


class Migration(migrations.Migration):
    dependencies = [("registry", "0001_initial"), ("experiments", "0002_is_unsafe")]

    operations = [
        migrations.AddField("listing", "is_unsafe", models.BooleanField(default=False)),
        migrations.RunPython(mark_unsafe_listings, migrations.RunPython.noop),
    ]
