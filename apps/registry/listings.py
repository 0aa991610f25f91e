"""Showing a workspace's result beside a benchmark."""

from django.db import transaction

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

MOST_CANDIDATES = 20
_DECIDED = (ExperimentStatus.PASSED, ExperimentStatus.FAILED)


def why_not_listable(experiment: Experiment, benchmark: Benchmark) -> str | None:
    """A result counts only if it comes of this very benchmark, whole."""
    plan, lineup, conclusion = experiment.plan, experiment.lineup, experiment.conclusion
    if experiment.status not in _DECIDED or not (lineup and conclusion) or experiment.score is None:
        return "The experiment has no verdict."
    if experiment.problem or any(profile.errors for profile in conclusion.profiles):
        return "Some of the experiment's runs have no verdict."
    if plan.trials < benchmark.file.trials:
        return f"The benchmark asks for {counted(benchmark.file.trials, 'trial')}."
    if any(entrant.gates for entrant in lineup.profiles):
        return "The experiment's profiles have gates of their own."
    played = Content(
        scenario=Setting.of(plan.scenario, plan.catalog.only([])),
        profiles=tuple(entrant.profile for entrant in lineup.profiles),
        verifiers=plan.verifiers,
        gate=plan.gate,
        trials=benchmark.file.trials,
    )
    if found := differences(benchmark.file.content, played):
        named = [f"{one.change} {one.part} ({shortened(one.text)})" for one in found[:3]]
        return f"The experiment differs from the benchmark: it {listed(named)}."
    return None


def candidates_for(benchmark: Benchmark) -> list[Experiment]:
    """Among the workspace's latest."""
    latest = Experiment.objects.filter(status__in=_DECIDED).order_by("-created_at")
    return [one for one in latest[:MOST_CANDIDATES] if not why_not_listable(one, benchmark)]


@transaction.atomic
def list_result(*, benchmark: Benchmark, experiment: Experiment) -> Listing:
    """It replaces the workspace's earlier result under the same system name."""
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
        defaults={"experiment": experiment, **_figures_of(experiment)},
    )
    audit.record("listed", listing, str(benchmark))
    return listing


def _figures_of(experiment: Experiment) -> dict[str, object]:
    trials = Trial.objects.filter(experiment=experiment)
    summaries = list(filter(None, trials.values_list("run__summary", flat=True)))
    figures = show_experiment(experiment).figures
    return {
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
def follow_verdicts(*, experiment: Experiment) -> None:
    """After a run was judged again. A result that has lost its verdict is no longer listed."""
    experiment = Experiment.objects.select_for_update().get(pk=experiment.pk)
    for listing in Listing.objects.filter(experiment=experiment).select_related("benchmark"):
        if why_not_listable(experiment, listing.benchmark):
            unlist_result(listing=listing)
        else:
            Listing.objects.filter(pk=listing.pk).update(**_figures_of(experiment))


def unlist_result(*, listing: Listing) -> None:
    audit.record("removed", listing)
    listing.delete()
