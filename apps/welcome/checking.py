"""Checking one agent's results for all that needs attention.

Each profile is judged by the last time that it ran, so a later experiment that leaves out a hard
profile, or the cases in which it failed, clears nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from apps.base.templatetags.studio import points
from apps.experiments.models import Experiment
from apps.investigate.counting import POINTS
from apps.judging.models import Reaction
from apps.monitors.alerting import comparable, message_of
from apps.monitors.readings import BASE_RUN_FAILED, Reading
from apps.runs.models import BULKY, Run, Status
from apps.welcome.summaries import AgentSummary, Reason, Score, Weakness
from chaosstudio.data.wording import counted, shortened
from chaosstudio.engine.experiments.result import ExperimentResult, ExperimentStatus, ProfileResult
from chaosstudio.judge.scoring import tone_of
from chaosstudio.monitoring.quality import Quality
from chaosstudio.monitoring.regression import RegressionDetector

MAX_TREND_POINTS, MAX_WEAKNESSES, MAX_QUOTED = 40, 3, 240


def summary_of(
    readings: Sequence[Reading], archived: Collection[str], *, is_monitored: bool
) -> AgentSummary:
    """Summarise an agent's readings, oldest first. `archived` are the ids of archived profiles.

    If a monitor follows the agent, that decides on regressions, as it knows what was accepted.
    """
    latest, base = readings[-1], list(_base_run(readings))
    reasons = [
        *base,
        *([] if is_monitored else _regression(readings)),
        *_experiments([one for one in readings if one.is_experiment], archived),
        *_single_runs(readings, archived),
    ]
    current = [] if base else [one for one in readings if one.system_name == latest.system_name]
    scored = next((one for one in reversed(current) if one.score is not None), None)
    return AgentSummary(
        system_name=latest.system_name,
        at=latest.at,
        path=latest.path,
        run=next((one.results[0].id for one in reversed(readings) if one.results), None),
        score=scored and _score(scored, readings, archived),
        trend=_trend(scored, readings) if scored else (),
        weaknesses=_weaknesses(current),
        reasons=tuple(reasons),
    )


def _reason(label: str, text: str, reading: Reading, *, is_proven: bool = True) -> Reason:
    link, tone = "experiment" if reading.is_experiment else "run", "bad" if is_proven else "fair"
    return Reason(label=label, tone=tone, text=text, path=reading.path, link=link)


def _quoted(text: str | None) -> str:
    return shortened(text or "", MAX_QUOTED)


def cause_in(problem: str) -> str:
    """Return the problem as the page quotes it, where a label has said that a base run failed."""
    cause = problem.removeprefix(BASE_RUN_FAILED).lstrip(":. ")
    return _quoted(cause[:1].upper() + cause[1:])


def _base_run(readings: Sequence[Reading]) -> Iterator[Reason]:
    def has_failed(one: Reading) -> bool:
        if one.is_experiment:
            return bool(one.base_failure)
        return one.results[0].quality != Quality.GOOD

    counting = [one for one in reversed(readings) if one.results]
    with_base_run = (one for one in counting if one.is_experiment or not one.profile_ids)
    failures = list(takewhile(has_failed, with_base_run))
    if failures and failures[0].system_name == counting[0].system_name:
        text = (
            cause_in(failures[0].base_failure) or "It did not do its task, with no fault injected."
        )
        more = f" That makes {len(failures)} in a row." if failures[1:] else ""
        yield _reason("Base run failed", text + more, failures[0])


def _regression(readings: Sequence[Reading]) -> list[Reason]:
    watch, found = RegressionDetector(), []
    for reading in comparable(readings):
        if turn := watch.take(reading.samples):
            found = [_reason("Regressed", message_of(turn, reading), reading)] * turn.is_regression
    return found


def _experiments(experiments: Sequence[Reading], archived: Collection[str]) -> Iterator[Reason]:
    """The latest experiment's trouble, and that of the profiles which later ones left out."""
    superseded, cases_run = set(archived), defaultdict[str, set[str]](set)
    for reading in reversed(experiments):
        cases = {result.case for result in reading.results} - {""}
        open_ids = {
            pk
            for pk in set(reading.profile_ids) - set(archived)
            if pk not in superseded or (cases_run[pk] and not cases <= cases_run[pk])
        }
        is_clean = reading.status == ExperimentStatus.PASSED and not reading.is_unsafe
        has_trouble = not (is_clean or reading.base_failure)
        if has_trouble and reading is experiments[-1]:
            yield _of_the_latest(reading, _conclusion_of(reading))
        elif has_trouble and open_ids:
            result = _conclusion_of(reading)
            troubled = _troubled_cases(reading, result)
            if left := [
                one
                for pk, one in zip(reading.profile_ids, result.profiles, strict=False)
                if pk in open_ids and one.needs_attention
                if pk not in superseded or troubled[one.name] - cases_run[pk]
            ]:
                yield _of_an_earlier(reading, left)
        superseded.update(reading.profile_ids)
        for pk in reading.profile_ids:
            cases_run[pk] |= cases


def _troubled_cases(reading: Reading, result: ExperimentResult) -> defaultdict[str, set[str]]:
    """By profile, the cases in which it needs attention, of those that the scenario still has."""
    found = defaultdict[str, set[str]](set)
    specs = Experiment.objects.filter(pk=reading.id).values_list("scenario__spec", flat=True)
    current = {case.id for spec in specs for case in spec.cases} if result.cases else set()
    for case in result.cases:
        for own in case.profiles:
            if own.needs_attention and case.id in current:
                found[own.name].add(case.id)
    return found


def _conclusion_of(reading: Reading) -> ExperimentResult:
    stored = Experiment.objects.filter(pk=reading.id).values_list("conclusion", flat=True).first()
    return stored or ExperimentResult(status=ExperimentStatus.INCONCLUSIVE)


def _of_the_latest(reading: Reading, result: ExperimentResult) -> Reason:
    text = _quoted(result.status_reason or result.caveat)
    if (others := sum(bool(profile.failures) for profile in result.profiles) - 1) > 0:
        text += f" {counted(others, 'other profile')} failed too."
    has_failed = result.status is ExperimentStatus.FAILED
    label = "Gate failed" if has_failed else result.label
    return _reason(label, text, reading, is_proven=has_failed)


def _of_an_earlier(reading: Reading, profiles: Sequence[ProfileResult]) -> Reason:
    worst = min(profiles, key=lambda profile: not profile.failures)
    others = f" and {counted(len(profiles) - 1, 'other profile')}" if profiles[1:] else ""
    version = f" in {reading.system_name}" if reading.system_name else ""
    text = (
        f"{worst.name}{version}: {_quoted(next(iter(worst.reasons), ''))} "
        f"No later experiment has run it{others}. Run it again, or archive it."
    )
    label = "Gate failed" if worst.failures else worst.label
    return _reason(label, text, reading, is_proven=bool(worst.failures))


def _single_runs(readings: Sequence[Reading], archived: Collection[str]) -> Iterator[Reason]:
    """The trouble in each profile's last run, where that was in no experiment with a gate."""
    superseded, poor, unjudged = set(archived), [], []
    for reading in reversed(readings):
        profiles = {*reading.profile_ids, *(one.faults_digest for one in reading.results)}
        is_last = not profiles & superseded if reading.profile_ids else reading is readings[-1]
        superseded |= profiles
        if reading.is_experiment or not is_last:
            continue
        quality = reading.results[0].quality if reading.results else None
        if reading.score is not None:
            if quality == Quality.WRONG or tone_of(reading.score) != "good":
                poor.append(reading)
        elif reading.status == Status.SCORING or (
            reading.status != Status.SCORED and quality != Quality.GOOD
        ):
            unjudged.append(reading)
    if poor:
        worst = min(poor, key=lambda one: one.score or 0)
        is_wrong = worst.results[0].quality == Quality.WRONG
        others = f" {counted(len(poor) - 1, 'other profile')} did badly too." if poor[1:] else ""
        text = f"{_title(worst)} scored {points(worst.score)} when it last ran.{others}"
        yield _reason("Wrong result" if is_wrong else "Low score", text, worst)
    if unjudged:
        why = Run.find(unjudged[0].id, *BULKY).status_reason or "It is being judged again."
        text = f"{_title(unjudged[0])}: {_quoted(why)}{_others(unjudged)}"
        yield _reason("No verdict", text, unjudged[0], is_proven=False)


def _title(reading: Reading) -> str:
    title = Run.objects.only("profile_spec").get(pk=reading.id).title
    return f"{title} in {reading.system_name}" if reading.system_name else title


def _others(runs: Sequence[Reading]) -> str:
    return f" The same goes for {counted(len(runs) - 1, 'other profile')}." if runs[1:] else ""


def _score(reading: Reading, readings: Sequence[Reading], archived: Collection[str]) -> Score:
    known = {pk for one in readings if one.is_experiment for pk in one.profile_ids}
    return Score(
        value=reading.score,
        path=reading.path,
        is_experiment=reading.is_experiment,
        overridden=reading.overridden,
        task_success=reading.figures.task_success,
        profiles=len(reading.profile_ids),
        known_profiles=len(known.difference(archived).union(reading.profile_ids)),
    )


def _trend(latest: Reading, readings: Sequence[Reading]) -> tuple[float, ...]:
    """The scores of the results that ran the same profiles as the latest."""
    profiles = latest.samples.by_measure["score"].keys()
    alike = (one.score for one in readings if one.samples.by_measure["score"].keys() == profiles)
    return tuple(score for score in alike if score is not None)[-MAX_TREND_POINTS:]


def _weaknesses(readings: Sequence[Reading]) -> tuple[Weakness, ...]:
    """The tools and faults with the fewest points, over the latest runs of each profile."""
    runs, covered = [], set[str]()
    for reading in reversed(readings):
        runs += [result.id for result in reading.results if result.profile not in covered]
        covered |= {result.profile for result in reading.results}
    total, episodes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for row in Reaction.objects.filter(run__in=runs, classification__in=POINTS):
        total[row.tool, row.fault_type] += POINTS[row.classification] * row.episodes
        episodes[row.tool, row.fault_type] += row.episodes
    means = sorted((round(total[key] / count, 1), key) for key, count in episodes.items())
    return tuple(
        Weakness(tool=tool, fault_type=fault, points=mean)
        for mean, (tool, fault) in means[:MAX_WEAKNESSES]
        if mean < 100
    )
