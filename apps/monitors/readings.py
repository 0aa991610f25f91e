"""A scenario's results in the order that they came in: experiments, and runs that are in none."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from apps.experiments.models import Experiment, Trial
from apps.runs.models import Run
from chaosstudio.core.experiments.result import Standing
from chaosstudio.core.monitoring.watch import Samples

MOST_READINGS = 100


class Result(NamedTuple):
    """Of one judged run."""

    id: UUID
    faults_digest: str
    score: float | None
    solved: bool | None
    recovered: bool | None


def mean_of(values: Iterable[float | None], scale: float = 1) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known) * scale, 3) if known else None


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
        """Under faults, unless it never got that far."""
        faulted = [result for result in self.results if result.faults_digest]
        return mean_of(result.solved for result in faulted or self.results)

    @property
    def samples(self) -> Samples:
        scores, successes = (
            defaultdict[object, list[float]](list),
            defaultdict[object, list[float]](list),
        )
        for result in self.results:
            if result.score is not None:
                scores[result.faults_digest].append(result.score)
            # An agent that never says how it did still needs a baseline for its crashes.
            successes[result.faults_digest].append(0 if result.solved is False else 100)
        return {"score": scores, "task_success": successes}


def runs_of(scenario: UUID, system_name: str) -> QuerySet[Run]:
    named = Run.objects.filter(scenario=scenario, system_name__istartswith=system_name)
    return named.exclude(quality="")


def readings_of(
    scenario: UUID,
    system_name: str = "",
    *,
    before: datetime | None = None,
    most: int = MOST_READINGS,
) -> list[Reading]:
    """The latest few, oldest first."""
    ended = Experiment.objects.filter(scenario=scenario, system_name__istartswith=system_name)
    ended = ended.exclude(ended_at=None).exclude(status=Standing.CANCELLED)
    counted = Trial.objects.exclude(run__quality="")
    ended = ended.filter(Exists(counted.filter(experiment=OuterRef("pk"))))
    runs = runs_of(scenario, system_name)
    alone = runs.exclude(Exists(Trial.objects.filter(run=OuterRef("pk"))))
    if before:
        ended, alone = ended.filter(ended_at__lt=before), alone.filter(judged_at__lt=before)
    experiments = list(
        ended.order_by("-ended_at").values_list("pk", "ended_at", "system_name", "score")[:most]
    )
    trials = counted.filter(experiment__in=[row[0] for row in experiments])
    results = defaultdict(list)
    for experiment, *fields in trials.values_list(
        "experiment", *(f"run__{f}" for f in Result._fields)
    ):
        results[experiment].append(Result(*fields))
    found = [
        Reading(at, f"/experiments/{pk}", name, score, results[pk])
        for pk, at, name, score in experiments
        if at and results[pk]
    ]
    latest = alone.order_by("-judged_at").values_list("judged_at", "system_name", *Result._fields)
    for at, name, *fields in latest[:most]:
        result = Result(*fields)
        found.append(
            Reading(at, Run(pk=result.id).get_absolute_url(), name, result.score, [result])
        )
    return sorted(found, key=lambda reading: reading.at)[-most:]
