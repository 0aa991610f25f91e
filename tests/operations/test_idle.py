"""What keeps an idle studio light. `benchmarks/idle.py` measures it."""

import re
import subprocess
import sys
from ctypes.util import find_library
from datetime import timedelta

import psutil
import pytest
from django.db import transaction
from django.utils import timezone
from django_scopes import scopes_disabled

from apps.comparison import pdf
from apps.monitors.models import Monitor
from apps.operations.sweeps import Sweeps
from apps.operations.tasks import JOBS
from chaosstudio.celery import APPS_WITH_TASKS, app
from tests.support.processes import environment, eventually


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import chaosstudio.cli.supervisor", {"typer", "pydantic", "ssl"}),
        ("import chaosstudio.cli.serve.web", {"typer", "pydantic", "django"}),
        (
            "import chaosstudio.cli.serve.background as b; b.load_django(); "
            + "; ".join(f"import apps.{name}.tasks" for name in APPS_WITH_TASKS),
            {"typer", "rest_framework", "weasyprint", "mcp", "psycopg"},
        ),
    ],
    ids=["supervisor", "web's parent", "worker"],
)
def test_a_process_imports_nothing_large_that_it_does_not_need(tmp_path, code, unwanted):
    command = [sys.executable, "-P", "-c", f"{code}; import sys; print(*sys.modules)"]

    modules = subprocess.check_output(command, env=environment({"HOME": tmp_path}), text=True)

    assert unwanted & set(modules.split()) == set()


@pytest.mark.both_modes
def test_every_sweep_is_in_the_query_and_no_time_is_fixed_in_it(studio):
    for name in APPS_WITH_TASKS:
        __import__(f"apps.{name}.tasks")
    sweeps = Sweeps(JOBS)

    assert set(sweeps.due()) == {name for name in app.tasks if name.endswith(".sweep")}
    assert not re.search(r"\d{4}-\d\d-\d\d", " ".join(map(str, sweeps.query[1])))


@pytest.mark.both_modes
def test_a_sweep_is_due_once_the_time_of_a_row_has_come(api, wire):
    mine = api.post("/monitors", {"scenario": api.scenario(wire.url), "name": "Shop"})["id"]
    sweeps, is_due = Sweeps(JOBS), []
    sweeps.due()

    with scopes_disabled(), transaction.atomic():
        Monitor.objects.exclude(pk=mine).update(archived=True)
        for seconds in (60, -1):
            Monitor.objects.update(next_tick=timezone.now() + timedelta(seconds=seconds))
            is_due.append("monitors.sweep" in sweeps.due())
        transaction.set_rollback(True)

    assert is_due == [False, True]


@pytest.mark.skipif(not find_library("pango-1.0"), reason="Install Pango.")
def test_the_pdf_process_is_replaced_if_it_dies_and_ends_when_it_is_not_needed():
    before, renderer = set(psutil.Process().children()), pdf.Renderer(linger_s=1)

    def started():
        return set(psutil.Process().children()) - before

    with pytest.raises(pdf.RenderingFailed, match="TypeError"):
        renderer.render(None, "")
    [first] = started()
    first.kill()

    assert renderer.render("<p>Hello", "").startswith(b"%PDF")
    eventually(lambda: not started())
