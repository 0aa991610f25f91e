"""Move the key in an agent's URL into the monitor's encrypted secrets."""

import json

from django.db import migrations
from django.db.migrations.state import StateApps

from chaosstudio.config import config
from chaosstudio.credentials.urls import masked_url
from chaosstudio.net.secrets import WrongKey


def lock_url_keys(apps: StateApps, schema_editor: object) -> None:
    monitors, vault = apps.get_model("monitors", "Monitor").objects, config().vault
    for pk, packed, locked in list(monitors.values_list("pk", "spec", "locked_secrets")):
        spec = json.loads(bytes(packed))
        if not (agent := spec["agent"]) or masked_url(url := agent["url"]) == url:
            continue
        agent["url"] = masked_url(url)
        try:
            secrets = json.loads(vault.unlock(locked)) | {"agent_url": url}
        except WrongKey:  # The right key may yet come back, and the URL must not be lost.
            continue
        locked = vault.lock(json.dumps(secrets).encode())
        monitors.filter(pk=pk).update(spec=json.dumps(spec).encode(), locked_secrets=locked)


class Migration(migrations.Migration):
    dependencies = [("monitors", "0001_initial"), ("scenarios", "0004_lock_url_keys")]

    operations = [migrations.RunPython(lock_url_keys, migrations.RunPython.noop)]
