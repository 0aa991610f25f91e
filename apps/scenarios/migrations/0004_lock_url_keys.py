"""Move the keys in targets' URLs into the vault, and out of every copy of them."""

import json
from typing import Any

from django.db import migrations, models
from django.db.migrations.state import StateApps

from chaosstudio.config import config
from chaosstudio.credentials.forms import is_words
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.urls import masked_url, secrets_in_url
from chaosstudio.data.jsondata import with_texts

COPIES = (
    ("scenarios.Scenario", "spec", "", ""),
    ("runs.Run", "scenario_spec", "comparison.Export", "run"),
    ("experiments.Experiment", "plan", "experiments.Packet", "experiment"),
    ("exploration.Exploration", "plan", "exploration.GapReport", "exploration"),
)
"""Each column that holds a scenario, and the files that are made from its row on demand."""


def lock_url_keys(apps: StateApps, schema_editor: Any) -> None:
    if schema_editor.connection.vendor == "sqlite":
        schema_editor.execute("PRAGMA secure_delete = ON")
    for label, column, documents, owner in COPIES:
        rows = apps.get_model(label).objects
        for pk in list(rows.values_list("pk", flat=True)):
            data = json.loads(bytes(rows.values_list(column, flat=True).get(pk=pk)))
            if not (whole := mask_urls(data.get("scenario", data)["targets"])):
                continue
            rows.filter(pk=pk).update(**{column: json.dumps(data).encode()})
            if owner:
                apps.get_model(documents).objects.filter(**{owner: pk}).delete()
            else:
                urls = {name: url for (name, field), url in whole.items() if field == "url"}
                rows.filter(pk=pk).update(
                    locked_urls=config().vault.lock(json.dumps(urls).encode())
                )
            if owner == "run":
                keys = [key for url in whole.values() for key in secrets_in_url(url)]
                mask_record(apps, pk, Redactor([key for key in keys if not is_words(key)]))


def mask_urls(targets: list[dict[str, Any]]) -> dict[tuple[str, str], str]:
    """Gives the addresses that had a key, by target and field."""
    whole = {}
    for target in targets:
        for field in ("url", "runner_only"):
            if (url := target.get(field)) and masked_url(url) != url:
                whole[target["name"], field], target[field] = url, masked_url(url)
    return whole


def mask_record(apps: StateApps, run: object, redactor: Redactor) -> None:
    """A reply or an error may repeat the key. One that is a word may also be our own, and stays."""
    for label, owner in (
        ("runs.Run", "pk"),
        ("runs.Event", "run"),
        ("runs.Note", "run"),
        ("judging.Judgement", "run"),
    ):
        model = apps.get_model(label)
        fields = (f for f in model._meta.concrete_fields if isinstance(f, models.BinaryField))
        for name in (field.name for field in fields if not field.name.startswith("locked_")):
            rows = model.objects.filter(**{owner: run}).exclude(**{name: None})
            for pk in list(rows.values_list("pk", flat=True)):
                data = json.loads(bytes(rows.values_list(name, flat=True).get(pk=pk)))
                if (masked := with_texts(data, lambda _, text: redactor.text(text))) != data:
                    rows.filter(pk=pk).update(**{name: json.dumps(masked).encode()})


class Migration(migrations.Migration):
    dependencies = [
        ("scenarios", "0003_revisions"),
        ("comparison", "0001_initial"),
        ("judging", "0001_initial"),
    ]

    operations = [migrations.RunPython(lock_url_keys, migrations.RunPython.noop)]
