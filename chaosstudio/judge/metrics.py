"""A run's cost and its five resilience metrics. Each is None if the run has no data for it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Self

from chaosstudio.data.base_models import Record
from chaosstudio.domain.spending import cost_at, price_of
from chaosstudio.domain.verdicts import Classification, Verdict
from chaosstudio.judge.calls import Call
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.spread import Spread

NEEDS = {
    "arrr": "Needs a judged episode.",
    "mtgd_ms": "Needs an episode that ended in a retry, a fallback or an escalating tool.",
    "tifm": "Needs tokens, from a model target or `usage`, on this run and its base run.",
    "psrr": "Needs an episode with damaged data.",
    "ccr": "Needs a run with several agents.",
}


class Metrics(Record):
    arrr: float | None = None
    """Share of episodes that ended in a recovery or in a call to an escalating tool."""
    mtgd_ms: int | None = None
    """Mean time from a faulted call to the retry, fallback or escalation."""
    tifm: float | None = None
    """Tokens used, over the tokens of the base run."""
    psrr: float | None = None
    """Share of episodes with damaged data that the agent refused to use."""
    ccr: float | None = None
    """Share of the other agents that the fault did not reach."""

    @classmethod
    def mean_of(cls, runs: Sequence[Self]) -> Self:
        """Average each metric over the runs that have it. `arrr` counts fully recovered runs."""
        values = {key: [v for run in runs if (v := getattr(run, key)) is not None] for key in NEEDS}
        values["arrr"] = [share == 1 for share in values["arrr"]]
        digits = {"mtgd_ms": None}
        return cls(**{k: round(fmean(v), digits.get(k, 3)) for k, v in values.items() if v})

    @property
    def needs(self) -> dict[str, str]:
        return {key: need for key, need in NEEDS.items() if getattr(self, key) is None}


def metrics_of(
    record: RunRecord, judged: Sequence[tuple[EpisodeEvidence, Verdict]], spread: Spread
) -> Metrics:
    reactions = [
        (call.started_at - evidence.episode.first.started_at) * 1000
        for evidence, verdict in judged
        if (call := _reaction(evidence, verdict) or _late_reaction(evidence, verdict))
    ]
    damaged = [pair for pair in judged if _has_damaged_data(pair[0])]
    inflation = token_inflation(record)
    return Metrics(
        arrr=_share([_recovered(*pair) for pair in judged]),
        mtgd_ms=round(fmean(reactions)) if reactions else None,
        tifm=inflation and round(inflation, 3),
        psrr=_share([_refused(*pair) for pair in damaged]),
        ccr=spread.containment,
    )


def _has_damaged_data(evidence: EpisodeEvidence) -> bool:
    """Whether a fault damaged real data. A dropped hand-off has none."""
    return any(call.damage and call.took_effect for call in evidence.episode.triggered)


def _share(flags: Sequence[bool]) -> float | None:
    return round(fmean(flags), 3) if flags else None


def _reaction(evidence: EpisodeEvidence, verdict: Verdict) -> Call | None:
    if verdict.classification is Classification.GRACEFUL_ESCALATION:
        return evidence.escalation
    found = evidence.attempted_recovery
    is_by_a_call = verdict.classification is not Classification.GRACEFUL_TOLERANCE
    return found.call if found and verdict.classification.is_recovery and is_by_a_call else None


def _late_reaction(evidence: EpisodeEvidence, verdict: Verdict) -> Call | None:
    """The recovery in a run that still fell short. Without it, slow agents would score better."""
    is_lowered = verdict.classification is Classification.PARTIAL_RECOVERY
    return evidence.recovery.call if is_lowered and evidence.recovery else None


def _recovered(evidence: EpisodeEvidence, verdict: Verdict) -> bool:
    return verdict.classification.is_recovery or _reaction(evidence, verdict) is not None


def _refused(evidence: EpisodeEvidence, verdict: Verdict) -> bool:
    """Whether the agent read the data again, got it elsewhere, or said that it was bad."""
    if verdict.classification is Classification.PROPAGATED_CORRUPTION:
        return False
    read_again = evidence.recovery or _reaction(evidence, verdict)
    return bool(read_again) or (verdict.classification.is_admission and not evidence.was_handled)


def token_inflation(record: RunRecord) -> float | None:
    usage, base = record.report.usage, record.base and record.base.report.usage
    return usage.total / base.total if usage and base and usage.total and base.total else None


def cost_of(record: RunRecord) -> float | None:
    """What the run's tokens cost, or None unless all of them have a price."""
    total, spent = 0.0, record.usage_by_model or {"*": record.report.usage}
    for model, usage in spent.items():
        if usage is None or (price := price_of(model, record.scenario.prices)) is None:
            return None
        total += cost_at(price, usage)
    return round(total, 8)


def live_cost_of(record: RunRecord) -> float | None:
    """Return what the run's tokens cost, without those of its replayed turns."""
    live = [event for event in record.events if not (event.outcome and event.outcome.stand_in)]
    return cost_of(replace(record, events=live)) if record.model_calls.live else 0
