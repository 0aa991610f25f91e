"""Changing the workspace's judge, which ends all waiting for the old one."""

from django.db import transaction

from apps.judging.calibrations import stop_calibration
from apps.judging.judges import JUDGE_CHANGED
from apps.judging.models import WorkspaceJudge
from apps.judging.services import restart_waiting_runs
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.domain.scenario import origin_of
from chaosstudio.net.llm_judge import JudgeSpec


@transaction.atomic
def set_judge(*, workspace: Workspace, spec: JudgeSpec) -> None:
    """Save the workspace's judge. Given no key, it keeps the old one if the origin is the same."""
    lock_workspace(workspace.pk)
    origin = origin_of(spec.base_url)
    config().egress.check_url("url", spec.base_url)
    locked = config().vault.lock(spec.api_key.encode()) if spec.api_key else None
    before = WorkspaceJudge.objects.first()
    if spec.api_key is None and before and origin_of(before.spec.base_url) == origin:
        locked = bytes(before.locked_api_key) if before.locked_api_key else None
    fields = {"spec": spec.model_copy(update={"api_key": None}), "locked_api_key": locked}
    judge, _ = WorkspaceJudge.objects.update_or_create(workspace=workspace, defaults=fields)
    audit.record("set", judge, spec.base_url)
    if before is None or before.spec != spec:
        _leave_the_old_judge()


@transaction.atomic
def remove_judge(*, workspace: Workspace) -> None:
    lock_workspace(workspace.pk)
    for judge in WorkspaceJudge.objects.all():
        audit.record("removed", judge)
        judge.delete()
        _leave_the_old_judge()


def _leave_the_old_judge() -> None:
    restart_waiting_runs()
    stop_calibration(problem=JUDGE_CHANGED)
