"""Migrates, opens every row and secret, and prints the counts and whether a text is there."""

import asyncio
import json
import sys

from django.apps import apps
from django.core.management import call_command
from django_scopes import scopes_disabled

from chaosstudio.cli.studio import load_django
from chaosstudio.config import config

load_django()
call_command("migrate", verbosity=0)
counts, stored = {}, ""
with scopes_disabled():
    for model in apps.get_models():
        rows = list(model._default_manager.values())
        counts[model._meta.db_table] = len(rows)
        for name, value in (pair for row in rows for pair in row.items()):
            if name.startswith("locked_") and value is not None:
                config().vault.unlock(value)
            stored += repr(value)
[text, run] = sys.argv[1:]
has_plan = bool(run and asyncio.run(config().journal.plan_of(run)))
json.dump({"rows": counts, "has_text": text in stored, "has_plan": has_plan}, sys.stdout)
