"""Putting cases before a judge."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from chaosstudio.calibration.cases import bundled_cases
from chaosstudio.core.agreement import Agreement, Calibration, CasePart, Pair, Sample
from chaosstudio.core.evidence.dossier import Dossier, Inquiry
from chaosstudio.core.evidence.record import RunRecord
from chaosstudio.core.judge.asking import Consultation, Result
from chaosstudio.core.judge.base import Cost, Judge, JudgeUnavailable, Ruling
from chaosstudio.core.judge.panel import Docket, judge_episodes
from chaosstudio.core.verdicts import Classification


@dataclass(frozen=True)
class Trial:
    """One episode whose right class is known."""

    part: CasePart
    label: Classification
    load: Callable[[], tuple[RunRecord, Docket]]
    """The docket keeps the verdict of every other episode."""


class _Outage(Exception):
    pass


@dataclass(frozen=True)
class _Watched:
    """A judge that is down has not abstained."""

    name: str
    cost: Cost | None
    judge: Judge

    def rule(self, dossier: Dossier) -> Ruling:
        try:
            return self.judge.rule(dossier)
        except JudgeUnavailable as cause:
            raise _Outage(cause) from None

    def consult(self, hearing: Consultation[Result]) -> Result:
        return self.judge.consult(hearing)


def bundled_trials(sample: Sample) -> list[Trial]:
    """Shuffled once and for all, so that the first few are a fair sample."""
    cases = sorted(bundled_cases(), key=lambda case: hashlib.sha1(case.id.encode()).digest())
    return [
        Trial(part, case.label, lambda case=case: (case.recording.as_record(), Docket()))  # type: ignore[misc]
        for part in dict.fromkeys(sample.parts)
        for case in [case for case in cases if case.part is part][: sample.limit]
    ]


def measure(
    trials: Sequence[Trial],
    open_judge: Callable[[], AbstractContextManager[Judge]],
    so_far: Calibration,
) -> Iterator[Calibration]:
    """Yields its progress, and last its result."""
    pairs: dict[CasePart, list[Pair]] = defaultdict(list)
    for number, trial in enumerate(trials, start=1):
        with open_judge() as judge:
            try:
                pairs[trial.part].append((trial.label, _class_given(trial, judge)))
            except _Outage as cause:
                yield so_far.model_copy(update={"status": "failed", "problem": str(cause)})
                return
        cost = judge.cost
        spent = {"rubric": cost.rubric, "tokens": so_far.tokens + cost.tokens} if cost else {}
        progress = {"judge": judge.name, "judged": number, "total": len(trials), **spent}
        yield (so_far := so_far.model_copy(update=progress))
    parts = {part: Agreement.of(found) for part, found in pairs.items()}
    yield so_far.model_copy(update={"status": "done", "parts": parts})


def _class_given(trial: Trial, judge: Judge) -> Classification | None:
    record, docket = trial.load()
    inquiry = Inquiry(record)
    dossiers = [Dossier(inquiry, episode) for episode in inquiry.episodes]
    judged = judge_episodes(dossiers, _Watched(judge.name, None, judge), docket)
    asked = next((episode for episode in judged if episode.events[0] not in docket.kept), None)
    return asked.verdict.classification if asked and asked.verdict else None
