"""A run's root cause: what it lacked, worst first. No model is needed for any of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import counted
from chaosstudio.diagnosis.alignment import Alignment, align
from chaosstudio.diagnosis.chain import Link, chain_of
from chaosstudio.diagnosis.defences import Defence, Weakness, WeaknessFinder
from chaosstudio.diagnosis.fix_plan import FixPlan, plan_for
from chaosstudio.diagnosis.libraries import library_behind, rejected_the_data
from chaosstudio.diagnosis.snippets import Fix, fix_for, fresh_session_fix
from chaosstudio.diagnosis.steps import Lack, steps_for
from chaosstudio.diagnosis.swarms import RecoveryAdvice, advise
from chaosstudio.domain.verdicts import Classification, Verdict, cited
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.spread import Spread
from chaosstudio.protocols.rules import Library

MAX_EPISODES, MAX_CAUSES = 200, 8
"""Only the worst are examined, so that judging stays linear in the length of a run."""


class Cause(Record):
    title: str
    defence: Defence | None
    """Null where the client library alone is to blame, or the record does not show."""
    reason: str
    tool: str
    classification: Classification
    episodes: tuple[int, ...]
    """The first event of each episode with this cause. `chain` is that of the first episode."""
    chain: tuple[Link, ...]
    library: Library | None
    fix: Fix | None


class Diagnosis(Record):
    """A root cause in brief."""

    conclusion: Literal["defence_missing", "client_library", "sound", "cannot_tell"]
    title: str
    reason: str
    defences: tuple[Defence, ...] = ()
    """The missing ones, the most important first."""
    advice: str | None = None
    """All that the agent needs under this profile, in the order in which to add it."""


class RootCause(Diagnosis):
    fix: FixPlan | None = None
    """The steps of `advice`, with their code and a sentence for the system prompt."""
    causes: tuple[Cause, ...] = ()
    more_causes: int = 0
    """How many lesser ones are left out."""
    alignment: Alignment | None = None
    """Null without a base run."""
    recovery: RecoveryAdvice | None = None
    """For a run with several agents."""

    @property
    def in_brief(self) -> Diagnosis:
        return Diagnosis(**{name: getattr(self, name) for name in Diagnosis.model_fields})


@dataclass(frozen=True)
class _Candidate:
    evidence: EpisodeEvidence
    verdict: Verdict
    weakness: Weakness
    library: Library | None


def cannot_tell(reason: str) -> Diagnosis:
    return Diagnosis(conclusion="cannot_tell", title="Cannot tell", reason=reason)


def root_cause_of(
    analysis: RunAnalysis,
    judged: Sequence[tuple[EpisodeEvidence, Verdict]],
    spread: Spread,
    why_not: str | None,
) -> RootCause:
    """Find the run's root cause. `why_not` says why the run has no score, if it has none."""
    finder, alike = WeaknessFinder(analysis), defaultdict(list)
    worst = sorted(judged, key=lambda pair: (pair[1].points, pair[1].classification.is_recovery))
    worst = worst[:MAX_EPISODES]
    for candidate in (one for pair in worst for one in _candidates(finder, *pair)):
        family = candidate.evidence.episode.first.family
        alike[candidate.weakness.defence, candidate.library, family].append(candidate)
    known_first = sorted(alike.values(), key=lambda candidates: _is_unexplained(candidates[0]))
    causes = tuple(_cause(candidates, finder) for candidates in known_first[:MAX_CAUSES])
    firsts = (candidates[0] for candidates in known_first[:MAX_CAUSES])
    lacks = [Lack(one.evidence, one.weakness.defence, one.library) for one in firsts]
    fix = plan_for(steps_for(worst, lacks, finder.forecast), analysis.record)
    return RootCause(
        **vars(_diagnosis(causes, analysis, why_not)) | {"advice": fix and fix.in_brief},
        fix=fix,
        causes=causes,
        more_causes=len(known_first) - len(causes),
        alignment=align(analysis.record),
        recovery=advise(spread, judged),
    )


def _candidates(
    finder: WeaknessFinder, evidence: EpisodeEvidence, verdict: Verdict
) -> Iterator[_Candidate]:
    if (classification := verdict.classification).is_recovery:
        return
    library = library_behind(evidence)
    objected = rejected_the_data(library, evidence)
    found = finder.of(evidence, classification, library_objected=objected)
    if library and library.ends_the_session:
        # Whether it would have retried cannot be seen. That it then hid the failure can.
        hid_it = found[:1] if classification.is_unsafe and not evidence.record.broke_down else []
        reason = f"The session ended with the fault on {evidence.episode.first.name}."
        yield from (_Candidate(evidence, verdict, weakness, None) for weakness in hid_it)
        found = [Weakness(None, f"{reason} {library.behaviour}")]
    for n, weakness in enumerate(found):
        yield _Candidate(evidence, verdict, weakness, None if n else library)


def _is_unexplained(candidate: _Candidate) -> bool:
    return candidate.weakness.defence is None and candidate.library is None


def _cause(candidates: Sequence[_Candidate], finder: WeaknessFinder) -> Cause:
    candidate = candidates[0]
    defence, library = candidate.weakness.defence, candidate.library
    fix, title = None, "Cannot tell"
    if defence:
        fix = fix_for(defence, candidate.evidence, finder.forecast)
        title = candidate.weakness.title or f"Missing: {defence.label.lower()}"
    elif library and library.ends_the_session:
        fix, title = fresh_session_fix(), f"{library.name} ended the session"
    return Cause(
        title=title,
        defence=defence,
        reason=candidate.weakness.reason,
        tool=candidate.evidence.episode.first.name,
        classification=candidate.verdict.classification,
        episodes=cited(one.evidence.episode.first.seq for one in candidates),
        chain=chain_of(candidate.evidence, candidate.verdict),
        library=library,
        fix=fix,
    )


def _diagnosis(causes: Sequence[Cause], analysis: RunAnalysis, why_not: str | None) -> Diagnosis:
    if causes and (first := causes[0]).fix:
        return Diagnosis(
            conclusion="defence_missing" if first.defence else "client_library",
            title=first.title,
            reason=first.reason,
            defences=tuple(dict.fromkeys(cause.defence for cause in causes if cause.defence)),
        )
    if causes or why_not:
        return cannot_tell(causes[0].reason if causes else why_not or "")
    if not analysis.episodes:
        return cannot_tell("A base run has no faults, so it tests no defence.")
    if analysis.record.has_hidden_damage and analysis.run_problems:
        return cannot_tell("The run fell short, and it met damage that no agent could notice.")
    episodes = counted(len(analysis.episodes), "episode")
    return Diagnosis(
        conclusion="sound",
        title="No defence is missing",
        reason=f"In {episodes}, the agent recovered, or did what it could and said so.",
    )
