"""Starting a run, and the three ways in which it ends."""

import hashlib
import logging
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils import timezone

from apps.base.errors import Conflict, TooMany
from apps.base.queueing import enqueue
from apps.profiles.models import Profile
from apps.runs.models import BULKY, RecordedBy, Run, Status
from apps.runs.records import read_outcomes, recordings_for, rows_of, shown_by
from apps.scenarios.endpoints import require_reachable
from apps.scenarios.models import Scenario, mask_key_of
from apps.scenarios.services import require_in_use
from apps.verifiers.services import rules_of
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import Invalid
from chaosstudio.data.jsondata import Json, canonical
from chaosstudio.domain.kinds import FUNCTION_KIND
from chaosstudio.domain.recording import Recording
from chaosstudio.domain.report import Report
from chaosstudio.engine.executor import RunSpec
from chaosstudio.journal.interface import JournalDown
from chaosstudio.journal.plan import RunPlan
from chaosstudio.judge.verifiers import AnyRule
from chaosstudio.judge.verifiers.checking import VerifierSet
from chaosstudio.protocols.replay import replays_of

logger = logging.getLogger(__name__)

SCORE_TASK = "judging.score"


def start_run(
    *,
    scenario: Scenario,
    profile: Profile | None = None,
    base_run: Run | None = None,
    system_name: str = "",
    seed: int | None = None,
    idempotency_key: str = "",
    recorded_by: RecordedBy = RecordedBy.STUDIO,
    rules: Sequence[AnyRule] | None = None,
    life_s: int | None = None,
    case: str = "",
) -> Run:
    """Start a run, or return the one that the same request with the same key has started.

    It is held to `rules`, which by default are the scenario's verifiers as they stand now.
    With `life_s` it lasts that long, however quiet its owner is.
    """
    ids = [row and str(row.pk) for row in (scenario, profile, base_run)]
    key = idempotency_key and _digest(idempotency_key)
    request = _digest([ids, system_name, seed, *filter(None, [life_s, case])])
    if key and (earlier := _started_with(key, request)):
        keep_alive(run=earlier)
        return earlier
    limits = config().limits
    if life_s and life_s > limits.max_run_seconds:
        raise Invalid({"life_s": f"This is more seconds than {limits.cite('max_run_seconds')}."})
    _check_parts(scenario, profile, base_run)
    case = _case_to_run(scenario, case, base_run)
    token = secrets.token_urlsafe(24) if recorded_by == RecordedBy.STUDIO else None
    if token:
        require_reachable(scenario)
    recordings = _learnt_from(base_run, scenario) if token and profile else {}
    run = Run(
        workspace_id=scenario.workspace_id,
        scenario=scenario,
        profile=profile,
        base_run=base_run,
        system_name=system_name,
        case=case,
        seed=secrets.randbelow(2**31) if seed is None else seed,
        scenario_spec=scenario.spec.for_case(case),
        profile_spec=profile.spec if profile else None,
        faults_digest=_digest([one.describe() for one in profile.spec.injections])[:16]
        if profile
        else "",
        catalog=scenario.catalog,
        rulebook=VerifierSet(rules=rules_of(scenario) if rules is None else rules),
        locked_token=config().vault.lock(token.encode()) if token else None,
        recorded_by=recorded_by,
        idempotency_digest=key,
        request_digest=request,
        expires_at=_in(life_s or limits.max_run_seconds),
        kept_until=None if life_s else _in(limits.max_quiet_seconds),
    )
    try:
        with transaction.atomic():
            run.workspace = _with_room_for_a_run(scenario.workspace_id)
            run.save(force_insert=True)
            audit.record("started", run, run.title)
            if token:
                config().journal.publish(_plan(run, recordings), token)
    except IntegrityError:
        if key and (earlier := _started_with(key, request)):
            return earlier
        raise
    return run


@transaction.atomic
def start_probe(*, scenario: Scenario, spec: RunSpec, max_model_calls: int | None) -> Run:
    """Start a run of a search, whose profile is not stored. The caller deletes it afterwards."""
    token = secrets.token_urlsafe(24)
    run = Run.objects.create(
        workspace=_with_room_for_a_run(scenario.workspace_id),
        scenario=scenario,
        system_name="The explorer",
        case=spec.case,
        seed=spec.seed,
        scenario_spec=scenario.spec.for_case(spec.case),
        profile_spec=spec.profile,
        catalog=scenario.catalog,
        rulebook=VerifierSet(),
        locked_token=config().vault.lock(token.encode()),
        expires_at=_in(config().limits.max_run_seconds),
        kept_until=_in(config().limits.max_quiet_seconds),
    )
    config().journal.publish(_plan(run, spec.recordings, max_model_calls), token)
    return run


def keep_alive(*, run: Run, seconds: int | None = None) -> None:
    """Note a sign of life from the run's owner, who may then be quiet for `seconds`."""
    seconds = seconds or config().limits.max_quiet_seconds
    # Only once a tenth has passed, or every poll would be a write.
    if run.kept_until and run.kept_until < _in(seconds * 0.9):
        run.kept_until = until = _in(seconds)
        Run.objects.filter(pk=run.pk, kept_until__lt=until).update(kept_until=until)


def _in(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def _with_room_for_a_run(workspace_id: UUID) -> Workspace:
    workspace = lock_workspace(workspace_id)
    if Run.objects.filter(status=Status.ACTIVE).count() >= workspace.limits.max_active_runs:
        limit = workspace.limits.cite("max_active_runs")
        raise TooMany(f"The workspace has as many active runs as {limit}. End some first.", 10)
    return workspace


def _digest(value: Json) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def _started_with(key: str, request: str) -> Run | None:
    run = Run.objects.defer(*BULKY).filter(idempotency_digest=key).first()
    if run and run.request_digest != request:
        raise Conflict("This Idempotency-Key started a run with another body. Use a new key.")
    return run


def _check_parts(scenario: Scenario, profile: Profile | None, base_run: Run | None) -> None:
    require_in_use(scenario)
    if profile and profile.scenario_id != scenario.pk:
        raise Invalid({"profile": f"'{profile.name}' belongs to another scenario."})
    if profile and profile.archived:
        raise Conflict(f"The profile '{profile.name}' is archived. Restore it first.")
    if base_run and (problem := _unfit_base(base_run, scenario, profile)):
        raise Invalid({"base_run": problem})


def _case_to_run(scenario: Scenario, case: str, base_run: Run | None) -> str:
    """Return the id of a run's case: the one given, or else that of its base run."""
    if base_run and case not in ("", base_run.case):
        raise Invalid({"base_run": f"This is no base run of the case '{case}'."})
    case, cases = base_run.case if base_run else case, scenario.spec.cases
    if cases and not (case or scenario.spec.task):
        advice = f"Choose one, such as '{cases[0].id}', or a base run of one."
        raise Invalid({"case": f"The scenario has cases. {advice}"})
    return case


def _unfit_base(base_run: Run, scenario: Scenario, profile: Profile | None) -> str | None:
    if base_run.scenario_id != scenario.pk:
        name = base_run.scenario_spec.name
        return f"This run belongs to another scenario, '{name}'. Use a base run of this one."
    if base_run.profile_id:
        return "This is a chaos run. A base run is one that was started with no profile."
    if profile is None:
        return "Only a chaos run has a base run. Give a profile too, or leave this out."
    if base_run.status in (Status.CANCELLED, Status.EXPIRED, Status.FAILED):
        return f"This run is {base_run.status}, so its record is not whole. Make a new base run."
    return None


def _learnt_from(base_run: Run | None, scenario: Scenario) -> dict[str, Recording]:
    """Return the replays of a chaos run, and which function tools its faults must spare."""
    recordings = recordings_for(scenario, base_run)
    needs = (t.replays_turns or t.kind == FUNCTION_KIND for t in scenario.spec.targets)
    if base_run and not recordings and any(needs):
        events = list(read_outcomes(base_run, rows_of(base_run)))
        return replays_of(scenario.spec, events, scenario.catalog)
    return recordings


def _plan(
    run: Run, recordings: dict[str, Recording], max_model_calls: int | None = None
) -> RunPlan:
    plan = RunPlan(
        run_id=str(run.pk),
        workspace_id=str(run.workspace_id),
        scenario_id=str(run.scenario_id),
        seed=run.seed,
        expires_at=run.expires_at.timestamp(),
        targets=run.scenario.targets_with_secrets(),
        limits=run.workspace.limits,
        other_secrets=tuple(filter(None, [run.scenario.endpoint_token])),
        mask_key=mask_key_of(run.scenario_id),
        recordings=recordings,
        max_model_calls=max_model_calls,
    )
    return plan.with_profile(run.profile_spec, run.catalog, run.scenario_spec)


def complete_run(*, run: Run, report: Report, also_secret: Sequence[str] = ()) -> None:
    """End the run and have it judged. Saying the same thing twice is harmless."""
    digest = _digest([str(run.pk), report.model_dump(exclude={"trace"}), repr(report.trace)])
    if run.status == Status.ACTIVE and run.expires_at <= timezone.now():
        end_run(run.pk, Status.EXPIRED)
    elif run.status == Status.ACTIVE:
        redactor = redactor_of(run, report, also_secret)
        clean = report.filled_from_trace().redacted(redactor)
        without_trace = clean.model_copy(update={"trace": None})
        fields = {"report": without_trace, "trace": clean.trace, "report_digest": digest}
        # Not before now: the agent needed the real task, and its credentials were not yet known.
        scenario = run.scenario_spec.redacted(redactor)
        if end_run(run.pk, Status.SCORING, scenario_spec=scenario, **fields):
            audit.record("completed", run)
    run.refresh_from_db(fields=["status", "ended_at", "locked_token", "report", "report_digest"])
    if run.status in (Status.CANCELLED, Status.EXPIRED):
        raise Conflict(f"This run is {run.status}, and cannot be completed. Start a new run.")
    if run.report_digest != digest:
        raise Conflict("This run was completed with a different body. Start a new run.")


def redactor_of(run: Run, report: Report, also_secret: Sequence[str]) -> Redactor:
    """Return a redactor that knows the run's secrets, and those that the report gives away."""
    of_targets = (secret for one in run.scenario.targets_with_secrets() for secret in one.secrets)
    seen = config().journal.credentials(str(run.pk)) if run.token else []
    said = shown_by(run).without(named) if (named := report.credentials) else []
    known = [*of_targets, *seen, *said, *also_secret]
    return Redactor(known, mask_key_of(run.scenario_id), run.token or "")


def cancel_run(*, run: Run) -> None:
    if end_run(run.pk, Status.CANCELLED):
        audit.record("cancelled", run)
    run.refresh_from_db(fields=["status", "ended_at", "locked_token"])
    if run.status != Status.CANCELLED:
        raise Conflict(f"This run has already ended: it is {run.status}.")


def end_run(run_id: UUID, status: Status, **fields: object) -> bool:
    """End an active run, and seal its record. Returns False if it had ended already."""
    # A conditional UPDATE, because SQLite ignores select_for_update().
    active = Run.objects.filter(pk=run_id, status=Status.ACTIVE)
    if ended := active.update(status=status, ended_at=timezone.now(), locked_token=None, **fields):
        transaction.on_commit(lambda: seal_run(run_id))
    return bool(ended)


def ended_a_while_ago() -> Q:
    """Matches the runs that a sweep may take up. One that has only just ended is still in hand."""
    return Q(ended_at__lt=timezone.now() - timedelta(seconds=2))


def seal_run(run_id: UUID) -> None:
    """Close the run's plan. The drain has it judged when the seal reaches the database."""
    if Run.objects.filter(pk=run_id, recorded_by=RecordedBy.CLIENT).exists():
        Run.objects.filter(pk=run_id, sealed_count=None).update(record_lost=True)
        enqueue(SCORE_TASK, run_id)
        return
    try:
        known = config().journal.seal(str(run_id))
    except JournalDown:
        logger.exception("Could not seal the run %s; the sweep will try again", run_id)
        return
    if not known and Run.objects.filter(pk=run_id, sealed_count=None).update(record_lost=True):
        enqueue(SCORE_TASK, run_id)
