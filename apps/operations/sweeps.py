"""Which sweeps have work, from one query.

A sweep takes up what a dead process left, and what has come due. Usually there is nothing, and
Django would spend far longer on building the sweeps' queries than the database on answering them.
So one query is built once, and says for each sweep whether any row could concern it.
"""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django_scopes import scopes_disabled

from apps.comparison.models import ShareLink
from apps.experiments.models import Experiment
from apps.exploration.models import Exploration
from apps.monitors import deliveries
from apps.monitors.alerting import with_new_results
from apps.monitors.models import Monitor
from apps.runs.models import Run, Status
from apps.workspaces.jobs import Job
from apps.workspaces.models import Workspace
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.engine.search.report import SearchState

ALL_EVERY_S = 60
"""Every sweep runs this often anyway, for what can wait, such as deleting old files."""


def _concerns(jobs: Sequence[Job[Any]]) -> dict[str, list[QuerySet[Any]]]:
    """Return the rows that each sweep's task may have to act on. More than those does no harm.

    The time must be the database's `Now()`, since Python's would be fixed in the query.
    """
    runs = Run.objects.filter(status=Status.ACTIVE)
    experiments = Experiment.objects.filter(status=ExperimentStatus.RUNNING)
    monitors = Monitor.objects.filter(archived=False, workspace__deleted_at=None)
    return {
        "jobs.sweep": [
            deliveries.pending()  # Its own condition has Python's time in it.
            if job is deliveries.DELIVERY_JOB
            else job.model.objects.filter(job.pending())
            for job in jobs
        ],
        "runs.sweep": [runs, Run.objects.filter(sealed_count=None, record_lost=False)],
        "experiments.sweep": [experiments],
        "monitors.sweep": [with_new_results(monitors), monitors.filter(next_tick__lte=Now())],
        "exploration.sweep": [Exploration.objects.filter(state=SearchState.RUNNING)],
        "operations.sweep": [
            runs,
            experiments,
            ShareLink.objects.filter(expires_at__lte=Now()),
            Workspace.objects.filter(~Q(deleted_at=None)),
        ],
    }


class Sweeps:
    def __init__(self, jobs: Sequence[Job[Any]]) -> None:
        with scopes_disabled():
            self._concerns = _concerns(jobs)
        self._all_at = time.monotonic()

    def due(self) -> list[str]:
        """Return the names of the tasks to run now."""
        if time.monotonic() >= self._all_at:
            self._all_at = time.monotonic() + ALL_EVERY_S
            return list(self._concerns)
        with connection.cursor() as cursor:
            cursor.execute(*self.query)
            answers = zip(self._concerns, cursor.fetchone(), strict=True)
        return [name for name, has_work in answers if has_work]

    @cached_property
    def query(self) -> tuple[str, list[Any]]:
        """The SQL and its parameters. It gives one row, with a truth value for each sweep."""
        columns, parameters = [], list[Any]()
        for concerns in self._concerns.values():
            parts = [rows.order_by().values("pk").query.sql_with_params() for rows in concerns]
            columns.append(" OR ".join(f"EXISTS ({sql})" for sql, _ in parts))
            parameters += [value for _, values in parts for value in values]
        return f"SELECT {', '.join(columns)}", parameters
