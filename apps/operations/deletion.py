"""Removing what is too old to keep, and whole workspaces."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from django_scopes import scope

from apps.comparison.models import ShareLink
from apps.experiments.models import Experiment, Trial
from apps.exploration.models import Exploration
from apps.judging.models import CachedAnswer
from apps.monitors.models import Round
from apps.runs.models import Run, Status
from apps.runs.services import end_run
from apps.scenarios.endpoints import revoke_endpoint
from apps.scenarios.models import Scenario
from apps.welcome.models import AgentCheck
from apps.workspaces import audit
from apps.workspaces.models import ApiKey, AuditEntry, Invitation, Membership, Workspace
from apps.workspaces.notices import tell

logger = logging.getLogger(__name__)

RUNS_PER_SWEEP = 200
"""Each run is deleted in its own transaction, so that no other write waits long."""


@transaction.atomic
def delete_workspace(*, workspace: Workspace) -> None:
    """Revoke all access to the workspace now. The sweep then deletes its data."""
    with scope(workspace=workspace):
        for run_id in Run.objects.filter(status=Status.ACTIVE).values_list("pk", flat=True):
            end_run(run_id, Status.CANCELLED)
        for scenario in Scenario.objects.exclude(endpoint_id=None):
            revoke_endpoint(scenario=scenario)
        others = Membership.objects.exclude(user__email=audit.actor())
        tell(user_ids=others.values_list("user", flat=True), text=f"An owner deleted {workspace}.")
        for model in (Membership, Invitation, ApiKey, ShareLink):
            model.objects.all().delete()
    Workspace.objects.filter(pk=workspace.pk).update(handle="", deleted_at=timezone.now())
    logger.warning("workspace.deleted", extra={"workspace": str(workspace.pk)})


def purge(workspace: Workspace) -> None:
    with scope(workspace=workspace):
        if _delete_some(Run.objects.all()):
            workspace.delete()


def apply_retention(workspace: Workspace) -> None:
    if (days := workspace.limits.retention_days) is None:
        return
    oldest_kept = timezone.now() - timedelta(days=days)
    with scope(workspace=workspace):
        Experiment.objects.filter(created_at__lt=oldest_kept).only("pk").delete()
        Exploration.objects.filter(saved_at__lt=oldest_kept).only("pk").delete()
        AuditEntry.objects.filter(created_at__lt=oldest_kept).delete()
        Round.objects.filter(created_at__lt=oldest_kept, is_running=False).delete()
        CachedAnswer.objects.filter(created_at__lt=oldest_kept).delete()
        AgentCheck.objects.filter(created_at__lt=oldest_kept).delete()
        # A base run stays for as long as a chaos run is read against it.
        needed_by = Run.objects.filter(base_run=OuterRef("pk"))
        in_experiment = Trial.objects.filter(run=OuterRef("pk"))
        old = Run.objects.filter(ended_at__lt=oldest_kept).exclude(status=Status.SCORING)
        _delete_some(old.exclude(Exists(needed_by)).exclude(Exists(in_experiment)))


def _delete_some(runs: QuerySet[Run]) -> bool:
    """Delete up to RUNS_PER_SWEEP of the runs, and return whether that was all of them."""
    ids = list(runs.order_by("-created_at").values_list("pk", flat=True)[:RUNS_PER_SWEEP])
    for run_id in ids:
        Run.objects.filter(pk=run_id).only("pk").delete()
    return len(ids) < RUNS_PER_SWEEP
