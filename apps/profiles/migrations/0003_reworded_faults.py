"""Keep earlier runs comparable with later ones, now that four faults have other sentences.

A run's `faults_digest` is made from its injections' sentences, and a monitor compares the runs that
share one. Only today's classes can give today's sentences, and they open every stored profile.
"""

import hashlib

from django.db import migrations
from django.db.migrations.state import StateApps

from chaosstudio.data.base_models import unpack
from chaosstudio.data.jsondata import canonical
from chaosstudio.faults.profile import ProfileSpec


def renew_digests(apps: StateApps, schema_editor: object) -> None:
    runs = apps.get_model("runs", "Run").objects
    faulted = runs.exclude(faults_digest="").exclude(profile_spec=None)
    one_of_each = dict(faulted.values_list("faults_digest", "pk").iterator())
    for old, pk in one_of_each.items():
        stored = runs.filter(pk=pk).values_list("profile_spec", flat=True).get()
        sentences = [one.describe() for one in unpack(ProfileSpec, bytes(stored)).injections]
        if (new := hashlib.sha256(canonical(sentences).encode()).hexdigest()[:16]) != old:
            runs.filter(faults_digest=old).update(faults_digest=new)


class Migration(migrations.Migration):
    dependencies = [("profiles", "0002_follows_file"), ("runs", "0003_pieces_and_follow_ups")]

    operations = [migrations.RunPython(renew_digests, migrations.RunPython.noop)]
