"""A scenario's results over time. A reading is an experiment, or a run that is in none."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Value

from apps.experiments.models import Experiment, Trial
from apps.investigate.counting import POINTS
from apps.judging.history import overridden_in
from apps.judging.models import Reaction
from apps.monitors.models import Round
from apps.runs.models import Run
from chaosstudio.engine.experiments.reach import some
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.scoring import FaultScore, pooled
from chaosstudio.monitoring.figures import Figures, Result, Samples

MAX_READINGS = 100
BASE_RUN_FAILED = "The base run failed"
_RESULT_COLUMNS = ("id", "faults_digest", "case", "score", "solved", "recovered", "quality")

Key = tuple[datetime, UUID, bool]
"""When a reading came in, its id, and whether it is an experiment."""


@dataclass(frozen=True, kw_only=True)
class RunResult(Result):
    id: UUID
    quality: str
    overridden: int
    """How many of its verdicts a person gave."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    id: UUID
    at: datetime
    is_experiment: bool
    system_name: str
    status: str
    score: float | None
    profile_ids: Sequence[str]
    results: Sequence[RunResult]
    """Of the runs that count."""
    is_unsafe: bool = False
    base_failure: str = ""
    """Why an experiment's base run failed, if it did."""
    failed_cases: Sequence[str] = ()
    """Those whose base run failed while other cases went on."""

    @property
    def why_untested(self) -> str:
        """Why the agent could not be tested, at all or in some cases."""
        if cases := self.failed_cases:
            named = some(f"'{case}'" for case in cases)
            return f"{BASE_RUN_FAILED} in the case{'s' if cases[1:] else ''} {named}."
        return self.base_failure

    @property
    def path(self) -> str:
        return (Experiment if self.is_experiment else Run)(pk=self.id).get_absolute_url()

    @property
    def overridden(self) -> int:
        return sum(result.overridden for result in self.results)

    @cached_property
    def samples(self) -> Samples:
        return Samples(self.results)

    @cached_property
    def figures(self) -> Figures:
        return Figures.of([self.samples])


class Followed(NamedTuple):
    """Which of a scenario's results are meant."""

    scenario: UUID | OuterRef
    prefix: str | OuterRef = ""
    """Of the system name."""
    names: Collection[str] | None = None
    """Narrows them to these system names."""

    @property
    def _condition(self) -> Q:
        named = Q() if self.names is None else Q(system_name__in=self.names)
        return Q(named, scenario=self.scenario, system_name__istartswith=self.prefix)

    def counted_runs(self) -> QuerySet[Run]:
        """The runs that count against the objectives, in an experiment or not."""
        cut_off = Trial.objects.filter(experiment__in=_interrupted()).values("run")
        return Run.objects.filter(self._condition).exclude(quality="").exclude(pk__in=cut_off)

    def sources(self, *, with_empty: bool = False) -> tuple[QuerySet[Experiment], QuerySet[Run]]:
        """The experiments and the single runs that are each a reading, with its time as `at`.

        `with_empty` adds those in which no run counts.
        """
        ended = Experiment.objects.filter(self._condition, ended_at__isnull=False)
        ended = ended.exclude(status=ExperimentStatus.CANCELLED).exclude(pk__in=_interrupted())
        single = Run.objects.filter(self._condition, judged_at__isnull=False)
        single = single.exclude(Exists(Trial.objects.filter(run=OuterRef("pk"))))
        if not with_empty:
            counted = Trial.objects.filter(experiment=OuterRef("pk")).exclude(run__quality="")
            ended, single = ended.filter(Exists(counted)), single.exclude(quality="")
        return ended.annotate(at=F("ended_at")), single.annotate(at=F("judged_at"))

    def keys(self, *conditions: Q, with_empty: bool = False) -> QuerySet[Any, Key]:
        """The readings' keys, newest first. The conditions may name `at` and `pk`."""

        def keys_of(rows: QuerySet[Any]) -> QuerySet[Any, Key]:
            kind = Value(rows.model is Experiment)
            chosen = rows.filter(*conditions).annotate(key=F("pk"), is_experiment=kind)
            found: QuerySet[Any, Key] = chosen.values_list("at", "key", "is_experiment")
            return found

        experiments, runs = map(keys_of, self.sources(with_empty=with_empty))
        return experiments.union(runs, all=True).order_by("-at", "-key")

    def system_names(self, *conditions: Q) -> set[str]:
        return {
            name
            for rows in self.sources()
            for name in rows.filter(*conditions).values_list("system_name", flat=True).distinct()
        }

    def readings(self, *conditions: Q, with_empty: bool = False) -> list[Reading]:
        """The latest MAX_READINGS, oldest first."""
        return readings_at(self.keys(*conditions, with_empty=with_empty)[:MAX_READINGS])


def _interrupted() -> QuerySet[Round, Any]:
    rounds = Round.objects.filter(was_interrupted=True, experiment__isnull=False)
    return rounds.values("experiment")


def readings_at(keys: Iterable[Key]) -> list[Reading]:
    """Load the readings with these keys, oldest first."""
    ids = defaultdict(list)
    for _, pk, is_experiment in keys:
        ids[bool(is_experiment)].append(pk)
    found = (*_of_experiments(ids[True]), *_of_runs(ids[False]))
    return sorted(found, key=lambda reading: (reading.at, reading.id))


def _of_experiments(ids: Sequence[UUID]) -> Iterator[Reading]:
    trials = Trial.objects.filter(experiment__in=ids)
    columns = (
        "experiment",
        "case",
        "profile_name",
        "trial",
        *(f"run__{c}" for c in _RESULT_COLUMNS),
    )
    # Of a trial's runs only the last counts, as in the experiment's own figures.
    last = {row[:4]: row[4:] for row in trials.order_by("pk").values_list(*columns)}
    by_experiment, failed_cases = defaultdict(list), defaultdict(list)
    went_on = {(experiment, case) for experiment, case, profile, _ in last if profile}
    for place, result in zip(last, _results(last.values(), trials.values("run")), strict=True):
        if result.quality:
            by_experiment[place[0]].append(result)
        if result.case and result.solved is False and place[:2] not in went_on and place[3] == 1:
            failed_cases[place[0]].append(result.case)
    own = ("id", "system_name", "status", "score", "profile_ids", "is_unsafe", "problem")
    for row in Experiment.objects.filter(pk__in=ids).values(*own, at=F("ended_at")):
        fields: dict[str, Any] = dict(row)
        results = by_experiment[fields["id"]]
        if failure := _base_failure(results, fields.pop("problem")):
            results = [replace(result, solved=False) for result in results]
        else:
            fields["failed_cases"] = failed_cases[fields["id"]]
        yield Reading(**fields, is_experiment=True, results=results, base_failure=failure)


def _base_failure(results: Sequence[RunResult], problem: str) -> str:
    """Say why the base run failed. One that could not be judged has not."""
    if not results or any(result.faults_digest for result in results):
        return ""
    if problem.startswith(BASE_RUN_FAILED):
        return problem
    has_failed = any(result.solved is False for result in results)
    return f"{BASE_RUN_FAILED}. {problem}".strip() if has_failed else ""


def _of_runs(ids: Sequence[UUID]) -> Iterator[Reading]:
    own = ("judged_at", "system_name", "status", "profile")
    rows = list(Run.objects.filter(pk__in=ids).values_list(*own, *_RESULT_COLUMNS))
    results = _results((row[len(own) :] for row in rows), ids)
    for (at, name, status, profile, *_), result in zip(rows, results, strict=True):
        yield Reading(
            id=result.id,
            at=at,
            is_experiment=False,
            system_name=name,
            status=status,
            score=result.score,
            profile_ids=[str(profile)] if profile else [],
            results=[result] if result.quality else [],
        )


def _results(rows: Iterable[Sequence[Any]], ids: Iterable[Any]) -> Iterator[RunResult]:
    """Join each run's columns to its fault scores. Reactions are far quicker to read than runs."""
    counts = defaultdict(list)
    reactions = Reaction.objects.filter(run__in=ids).order_by("fault_type", "classification")
    for run, *count in reactions.values_list("run", "fault_type", "classification", "episodes"):
        counts[run].append(tuple(count))
    overridden = overridden_in(ids)
    shared = cache(breakdown_from)  # Most runs of an agent end alike.
    for row in rows:
        fields = dict(zip(_RESULT_COLUMNS, row, strict=True))
        scored = () if fields["score"] is None else tuple(counts[fields["id"]])
        yield RunResult(
            **fields, breakdown=shared(scored), overridden=overridden.get(fields["id"], 0)
        )


def breakdown_from(counts: Iterable[tuple[str, str, int]]) -> dict[str, FaultScore]:
    """Return the fault scores, given how many episodes there are of each fault type and class."""
    return pooled(
        {fault: FaultScore(score=POINTS[name], weight=FAULTS[fault].weight, episodes=episodes)}
        for fault, name, episodes in counts
        if name in POINTS and fault in FAULTS
    )
