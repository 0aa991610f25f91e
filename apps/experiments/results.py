"""Reading an experiment's runs back."""

from collections import Counter, defaultdict
from uuid import UUID

from apps.experiments.models import CaseProfiles, Experiment, Trial
from apps.judging.history import overridden_in
from apps.runs.models import BULKY, Run
from chaosstudio.engine.experiments import result
from chaosstudio.engine.experiments.gate import conclude
from chaosstudio.engine.experiments.origin import RunOrigin
from chaosstudio.engine.experiments.plan import PlannedProfiles
from chaosstudio.engine.experiments.result import ExperimentResult, ExperimentStatus
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.experiments.variants import compare

FINDINGS_PER_RUN = 5


def trial_result_of(run: Run, trial: int = 1) -> TrialResult:
    summary = vars(run.summary) if run.summary else {}
    names = ("id", "url", "case", "seed", "status", "status_reason")
    own = {name: getattr(run, name) for name in names}
    findings = summary.get("findings", ())
    own |= {
        "findings": findings[:FINDINGS_PER_RUN],
        "more_findings": len(findings[FINDINGS_PER_RUN:]),
    }
    return TrialResult.model_validate({**summary, **own, "trial": trial})


def result_of(experiment: Experiment) -> ExperimentResult:
    """Apply the gate to the stored runs. Of a trial's runs, only the last counts."""
    unneeded = (*BULKY, "report", "scenario_spec", "profile_spec")
    trials = Trial.objects.filter(experiment=experiment).select_related("run").order_by("pk")
    order = {case: index for index, case in enumerate(experiment.plan.case_ids)}
    by_profile: dict[str, dict[tuple[int, int], TrialResult]] = defaultdict(dict)
    for row in trials.defer(*(f"run__{name}" for name in unneeded)).iterator():
        place = order.get(row.case, 0), row.trial
        by_profile[row.profile_name][place] = trial_result_of(row.run, row.trial)
    rows = {name: [row[place] for place in sorted(row)] for name, row in by_profile.items()}
    of_cases = CaseProfiles.objects.filter(experiment=experiment).order_by("pk")
    planned = list(of_cases.values_list("planned", flat=True))
    lineup, problem = experiment.lineup or PlannedProfiles(), experiment.problem or None
    return conclude(experiment.plan, lineup, rows.get("", ()), rows, problem, planned)


def origin_of(run: UUID) -> RunOrigin:
    if (trial := Trial.objects.filter(run=run).select_related("experiment").first()) is None:
        return RunOrigin()
    plan, lineup = trial.experiment.plan, trial.experiment.lineup or PlannedProfiles()
    own = (one for one in lineup.profiles if one.profile.name == trial.profile_name)
    planned = next(own, None)
    return RunOrigin(
        experiment=trial.experiment_id,
        invocation=plan.invocation,
        variant=plan.variant,
        preset=planned.preset if planned else None,
    )


def overridden_by_experiment(experiments: list[UUID]) -> Counter[UUID]:
    """How many verdicts are overridden in the runs of each of these experiments."""
    trials, found = Trial.objects.filter(experiment__in=experiments), Counter[UUID]()
    by_run = overridden_in(trials.values("run"))
    for experiment, run in trials.filter(run__in=by_run).values_list("experiment", "run"):
        found[experiment] += by_run[run]
    return found


def show_experiment(experiment: Experiment) -> result.Experiment:
    """Return its result. Its variants are compared once all of them have ended."""
    shown, statuses = (
        _alone(experiment),
        list(experiment.variants().values_list("status", flat=True)),
    )
    if len(statuses) < 2 or ExperimentStatus.RUNNING in statuses:
        return shown
    variants = [shown if row == experiment else _alone(row) for row in experiment.variants()]
    return shown.model_copy(update={"variants": compare(variants)})


def _alone(experiment: Experiment) -> result.Experiment:
    conclusion = vars(experiment.conclusion or result_of(experiment))
    if experiment.status in (ExperimentStatus.RUNNING, ExperimentStatus.CANCELLED):
        conclusion = {**conclusion, "status": experiment.status, "status_reason": None}
    return result.Experiment(
        **conclusion,
        id=experiment.pk,
        url=experiment.url,
        scenario=experiment.scenario_id,
        name=experiment.name,
        system_name=experiment.system_name,
        trials=experiment.plan.trials,
        seed=experiment.plan.seed,
        recorded_by=experiment.recorded_by,
        created_at=experiment.created_at,
        heard_at=experiment.heard_at,
        variant=experiment.plan.variant,
    )
