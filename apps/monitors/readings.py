"""A scenario's results over time. A reading is an experiment, or a run that is in none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.experiments.models import Experiment, Trial
from apps.runs.models import Run
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.monitoring.regression import Samples

MAX_READINGS = 100


class Result(NamedTuple):
    """The figures of one judged run."""

    id: UUID
    faults_digest: str
    score: float | None
    solved: bool | None
    recovered: bool | None


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 3) if known else None


def task_success_of(results: Sequence[Result]) -> float | None:
    """The share of chaos runs that solved the task, or of base runs if there is no chaos run."""
    faulted = [result for result in results if result.faults_digest]
    return mean_of(result.solved for result in faulted or results)


@dataclass(frozen=True)
class Reading:
    at: datetime
    path: str
    system_name: str
    score: float | None
    results: Sequence[Result]

    @property
    def arrr(self) -> float | None:
        return mean_of(result.recovered for result in self.results)

    @property
    def task_success(self) -> float | None:
        return task_success_of(self.results)

    @property
    def samples(self) -> Samples:
        scores = defaultdict[object, list[float]](list)
        successes = defaultdict[object, list[float]](list)
        for result in self.results:
            if result.score is not None:
                scores[result.faults_digest].append(result.score)
            # An agent that never says how it did still needs a baseline for its crashes.
            successes[result.faults_digest].append(0 if result.solved is False else 100)
        return {"score": scores, "task_success": successes}


def runs_of(scenario: UUID | OuterRef, system_name: str | OuterRef) -> QuerySet[Run]:
    named = Run.objects.filter(scenario=scenario, system_name__istartswith=system_name)
    return named.exclude(quality="")


def sources_of(
    scenario: UUID | OuterRef, system_name: str | OuterRef, before: datetime | None = None
) -> tuple[QuerySet[Experiment], QuerySet[Run]]:
    """The experiments and the single runs that are each a reading, newest first."""
    ended = Experiment.objects.filter(scenario=scenario, system_name__istartswith=system_name)
    ended = ended.exclude(ended_at=None).exclude(status=ExperimentStatus.CANCELLED)
    ended = ended.filter(Exists(_counted_trials().filter(experiment=OuterRef("pk"))))
    in_experiment = Exists(Trial.objects.filter(run=OuterRef("pk")))
    single_runs = runs_of(scenario, system_name).exclude(in_experiment)
    if before:
        ended = ended.filter(ended_at__lt=before)
        single_runs = single_runs.filter(judged_at__lt=before)
    return ended.order_by("-ended_at"), single_runs.order_by("-judged_at")


def readings_of(
    scenario: UUID, system_name: str = "", *, before: datetime | None = None
) -> list[Reading]:
    return readings_by_scenario([scenario], system_name, before=before)[scenario]


def readings_by_scenario(
    scenarios: Sequence[UUID], system_name: str = "", *, before: datetime | None = None
) -> dict[UUID, list[Reading]]:
    """The latest MAX_READINGS of each scenario, oldest first."""
    # A limit for each scenario stops early in its index, where a window would rank every run.
    experiments, runs = Q(pk__in=[]), Q(pk__in=[])
    for scenario in scenarios:
        ended, single_runs = sources_of(scenario, system_name, before)
        experiments |= Q(pk__in=ended.values("pk")[:MAX_READINGS])
        runs |= Q(pk__in=single_runs.values("pk")[:MAX_READINGS])
    found = defaultdict(list)
    for scenario, reading in (*_of_experiments(experiments), *_of_runs(runs)):
        found[scenario].append(reading)
    return {pk: sorted(found[pk], key=lambda one: one.at)[-MAX_READINGS:] for pk in scenarios}


def _counted_trials() -> QuerySet[Trial]:
    return Trial.objects.exclude(run__quality="")


def _of_experiments(chosen: Q) -> Iterator[tuple[UUID, Reading]]:
    rows = Experiment.objects.filter(chosen).order_by("-ended_at")
    experiments = list(rows.values_list("pk", "scenario", "ended_at", "system_name", "score"))
    trials = _counted_trials().filter(experiment__in=[row[0] for row in experiments])
    results = defaultdict(list)
    for pk, *fields in trials.values_list("experiment", *(f"run__{f}" for f in Result._fields)):
        results[pk].append(Result(*fields))
    for pk, scenario, at, name, score in experiments:
        if at and results[pk]:
            yield scenario, Reading(at, f"/experiments/{pk}", name, score, results[pk])


def _of_runs(chosen: Q) -> Iterator[tuple[UUID, Reading]]:
    rows = Run.objects.filter(chosen).order_by("-judged_at")
    columns = ("scenario", "judged_at", "system_name", *Result._fields)
    for scenario, at, name, *fields in rows.values_list(*columns):
        result = Result(*fields)
        path = Run(pk=result.id).get_absolute_url()
        yield scenario, Reading(at, path, name, result.score, [result])
