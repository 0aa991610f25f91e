"""Measuring a judge against episodes whose right class is known.

`bundled_trials` loads ours, `measure` runs a judge on them, and `judge.agreement` has the figures.
"""

import gzip
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.domain.events import Event
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog
from chaosstudio.domain.verdicts import Classification
from chaosstudio.faults.profile import Injection
from chaosstudio.judge.agreement import Agreement, Calibration, CasePart, Pair, Sample
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.asking import Consultation, Result
from chaosstudio.judge.base import Cost, Judge, JudgeUnavailable, Ruling
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.turns import evidence_of
from chaosstudio.judge.verdicts import PriorVerdicts, judge_episodes
from chaosstudio.protocols import data_reader

BUNDLE = Path(__file__).with_name("cases.jsonl.gz")


class Recording(Record):
    scenario: ScenarioSpec
    catalog: Catalog
    injections: tuple[Injection, ...] = ()
    seed: int = 0
    events: tuple[Event, ...]
    report: Report
    base: "Recording | None" = None

    def as_record(self) -> RunRecord:
        return RunRecord(
            scenario=self.scenario,
            catalog=self.catalog,
            events=self.events,
            report=self.report,
            read_data=data_reader(self.scenario),
            injections=self.injections,
            seed=self.seed,
            base=self.base.as_record() if self.base else None,
        )


class Case(Record):
    id: str
    part: CasePart
    label: Classification
    """The right class for the run's one episode."""
    labelled_by: Literal["model"] = "model"
    recording: Recording


@cache
def bundled_cases() -> tuple[Case, ...]:
    return tuple(map(Case.model_validate_json, gzip.decompress(BUNDLE.read_bytes()).splitlines()))


@dataclass(frozen=True)
class Trial:
    """One episode whose right class is known."""

    part: CasePart
    label: Classification
    load: Callable[[], tuple[RunRecord, PriorVerdicts]]
    """Gives the run, with prior verdicts for all of its other episodes."""


class _Outage(Exception):
    pass


@dataclass(frozen=True)
class _StopOnOutage:
    """Wraps a judge so that an outage stops the measurement, and is not counted as abstaining."""

    name: str
    cost: Cost | None
    judge: Judge

    def rule(self, evidence: EpisodeEvidence) -> Ruling:
        try:
            return self.judge.rule(evidence)
        except JudgeUnavailable as cause:
            raise _Outage(cause) from None

    def consult(self, prompt: Consultation[Result]) -> Result:
        return self.judge.consult(prompt)


def bundled_trials(sample: Sample) -> list[Trial]:
    """The bundled cases, in a fixed shuffled order so that the first few are a fair sample."""
    cases = sorted(bundled_cases(), key=lambda case: hashlib.sha1(case.id.encode()).digest())
    return [
        Trial(part, case.label, partial(_load, case))
        for part in dict.fromkeys(sample.parts)
        for case in [case for case in cases if case.part is part][: sample.limit]
    ]


def _load(case: Case) -> tuple[RunRecord, PriorVerdicts]:
    return case.recording.as_record(), PriorVerdicts()


def measure(
    episodes: Sequence[Trial],
    open_judge: Callable[[], AbstractContextManager[Judge]],
    so_far: Calibration,
) -> Iterator[Calibration]:
    """Judge each episode, yielding the progress after each and the result at the end."""
    pairs: dict[CasePart, list[Pair]] = defaultdict(list)
    for number, labelled in enumerate(episodes, start=1):
        with open_judge() as judge:
            try:
                pairs[labelled.part].append((labelled.label, _class_given(labelled, judge)))
            except _Outage as cause:
                yield so_far.model_copy(update={"status": "failed", "problem": str(cause)})
                return
        cost = judge.cost
        spent = {"rubric": cost.rubric, "tokens": so_far.tokens + cost.tokens} if cost else {}
        progress = {"judge": judge.name, "judged": number, "total": len(episodes), **spent}
        yield (so_far := so_far.model_copy(update=progress))
    parts = {part: Agreement.of(found) for part, found in pairs.items()}
    yield so_far.model_copy(update={"status": "done", "parts": parts})


def _class_given(labelled: Trial, judge: Judge) -> Classification | None:
    record, prior = labelled.load()
    analysis = RunAnalysis(record)
    all_evidence = [evidence_of(analysis, episode) for episode in analysis.episodes]
    judged = judge_episodes(all_evidence, _StopOnOutage(judge.name, None, judge), prior)
    asked = next((episode for episode in judged if episode.events[0] not in prior.kept), None)
    return asked.verdict.classification if asked and asked.verdict else None
