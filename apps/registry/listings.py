"""Showing a workspace's result beside a benchmark."""

from django.db import transaction
from django.db.models import QuerySet

from apps.base.errors import Conflict
from apps.experiments.models import Experiment, Trial
from apps.experiments.results import show_experiment
from apps.registry.models import Benchmark, Listing
from apps.workspaces import audit
from chaosstudio.data.wording import counted, listed, shortened
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.registry.content import Content, Setting
from chaosstudio.registry.lines import differences
from chaosstudio.registry.privacy import leaks_in

_DECIDED = (ExperimentStatus.PASSED, ExperimentStatus.FAILED)


def why_not_listable(experiment: Experiment, benchmark: Benchmark) -> str | None:
    """Why the experiment is not a complete run of exactly this benchmark. None if it is."""
    plan, lineup, conclusion = experiment.plan, experiment.lineup, experiment.conclusion
    if experiment.status not in _DECIDED or not (lineup and conclusion) or experiment.score is None:
        return "The experiment has no verdict."
    if experiment.problem or any(profile.errors for profile in conclusion.profiles):
        return "Some of the experiment's runs have no verdict."
    if any(case.status not in _DECIDED or case.score is None for case in conclusion.cases):
        return "Some of the experiment's cases have no verdict."
    if len(set(plan.case_ids)) < len(plan.scenario.cases):
        return "The experiment ran only some of its cases."
    if plan.trials < benchmark.file.trials:
        return f"The benchmark asks for {counted(benchmark.file.trials, 'trial')}."
    if any(planned.gates for planned in lineup.profiles):
        return "The experiment's profiles have gates of their own."
    rescored = Trial.objects.filter(experiment=experiment, run__later_facts__isnull=False)
    specs = rescored.values_list("run__scenario_spec", flat=True)
    if any(spec.tools != plan.scenario.tools for spec in specs):
        return "Some of the experiment's runs were rescored with other declarations than its own."
    ran = Content(
        scenario=Setting.of(plan.scenario, plan.catalog.only([])),
        profiles=tuple(planned.profile for planned in lineup.profiles),
        verifiers=plan.verifiers,
        gate=plan.gate,
        trials=benchmark.file.trials,
    )
    if found := differences(benchmark.file.content, ran):
        named = [f"{one.change} {one.part} ({shortened(one.text)})" for one in found[:3]]
        return f"The experiment differs from the benchmark: it {listed(named)}."
    return None


def decided_experiments() -> QuerySet[Experiment]:
    return Experiment.objects.filter(status__in=_DECIDED).order_by("-created_at")


@transaction.atomic
def list_result(*, benchmark: Benchmark, experiment: Experiment) -> Listing:
    """List the experiment's result, in place of any under the same system name."""
    if problem := why_not_listable(experiment, benchmark):
        raise Conflict(problem)
    if leaks_in([experiment.system_name], [], []):
        raise Conflict(
            "The system name would be shown, and holds a credential or a private address."
        )
    listing, _ = Listing.objects.update_or_create(
        workspace_id=experiment.workspace_id,
        benchmark=benchmark,
        system_name=experiment.system_name,
        defaults={"experiment": experiment, **_result_fields(experiment)},
    )
    audit.record("listed", listing, str(benchmark))
    return listing


def _result_fields(experiment: Experiment) -> dict[str, object]:
    trials = Trial.objects.filter(experiment=experiment)
    summaries = list(filter(None, trials.values_list("run__summary", flat=True)))
    figures = show_experiment(experiment).figures
    return {
        "is_suspended": False,
        "status": experiment.status,
        "is_unsafe": experiment.is_unsafe,
        "score": figures.score or 0,
        "task_score": figures.task_score,
        "trials": experiment.plan.trials,
        "recorded_by": experiment.recorded_by,
        "overridden": sum(summary.overridden for summary in summaries),
        "judge": ", ".join(sorted({n for s in summaries if s.judge for n in s.judge.split(", ")})),
        "created_at": experiment.created_at,
    }


@transaction.atomic
def refresh_listings(*, experiment: Experiment) -> None:
    """Update the listings after a run was judged again. One with no verdict is suspended."""
    experiment = Experiment.objects.select_for_update().get(pk=experiment.pk)
    for listing in Listing.objects.filter(experiment=experiment).select_related("benchmark"):
        if why_not_listable(experiment, listing.benchmark):
            Listing.objects.filter(pk=listing.pk).update(is_suspended=True)
        else:
            Listing.objects.filter(pk=listing.pk).update(**_result_fields(experiment))


def unlist_result(*, listing: Listing) -> None:
    audit.record("removed", listing)
    listing.delete()
