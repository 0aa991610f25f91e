"""Runs and events as the API and the exports show them."""

from datetime import UTC, datetime
from itertools import accumulate, takewhile
from typing import Literal, Self
from uuid import UUID

from pydantic import Field

from apps.base.paging import PageQuery
from apps.runs import models
from apps.runs.records import full_report, tallies_of
from chaosstudio.config import config
from chaosstudio.data.base_models import Label, Record, Spec
from chaosstudio.data.clipping import clipped
from chaosstudio.data.jsondata import Json, decoded, json_bytes
from chaosstudio.domain import events
from chaosstudio.domain.events import Body, FaultEffect, Upstream
from chaosstudio.domain.report import RunOutcome, Turn
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.verdicts import Verdict
from chaosstudio.engine.assessment import RunResult, Summary
from chaosstudio.judge.base import Attempt, Cost
from chaosstudio.judge.scoring import weakest_fault
from chaosstudio.judge.spread import Graph
from chaosstudio.judge.state.differences import StateComparison
from chaosstudio.traces.usage import Usage

LARGEST_SEED = 2**53 - 1
LISTED_BYTES = 16 << 10
"""How much of each list in a long request is given among other events."""
_NOT_REACHED = (Upstream.NOT_CALLED, Upstream.UNREACHABLE)


class RunInput(Spec):
    scenario: UUID
    profile: UUID | None = None
    """Left out, this is a base run."""
    base_run: UUID | None = None
    case: Label | None = None
    """The id of one of the scenario's cases. Left out, that of the base run."""
    system_name: Label | None = None
    seed: int | None = Field(None, ge=0, le=LARGEST_SEED)
    """Left out, one is drawn."""
    recorded_by: models.RecordedBy = models.RecordedBy.STUDIO
    """A run recorded by the client has no endpoints, and is sent its events."""
    life_s: int | None = Field(None, ge=1, le=2**31 - 1)
    """The run lasts this many seconds, however quiet its owner is."""


class RunQuery(PageQuery):
    scenario: UUID | None = None
    profile: UUID | None = None
    case: Label | None = None
    status: models.Status | None = None
    system_name: Label | None = None


class EventQuery(Spec):
    limit: int = Field(500, ge=1, le=1000)
    after: int = Field(0, ge=0, le=2**31 - 1)
    """The last `seq` of the page before."""
    triggered: bool | None = None


class _RunFields(Record):
    """A base class of its own, so that these come first in the JSON."""

    id: UUID
    url: str
    kind: Literal["base", "chaos"]
    scenario: UUID
    profile: UUID | None
    base_run: UUID | None
    case: str
    status: models.Status
    status_reason: str | None
    system_name: str
    seed: int
    recorded_by: models.RecordedBy
    created_at: datetime
    ended_at: datetime | None
    expires_at: datetime
    endpoints: dict[str, str]
    """By target. Empty once the run has ended."""
    otlp_endpoint: str | None
    """The value for OTEL_EXPORTER_OTLP_ENDPOINT, while the run is active."""


class ListedRun(RunResult, _RunFields):
    lowest_card: str | None
    judge: str | None
    judge_cost: Cost | None
    judge_attempt: Attempt | None
    """While the run is `scoring`, the request that the model has yet to answer."""
    metric_needs: dict[str, str]
    """For each metric that is null, what it needs."""
    graph: Graph | None

    @classmethod
    def of(cls, run: models.Run, *, with_endpoints: bool, **more: object) -> Self:
        summary = run.summary or Summary(status="failed")
        fields = {
            **vars(summary),
            **{name: getattr(run, name) for name in _OWN_FIELDS},
            "kind": "chaos" if run.profile_id else "base",
            "scenario": run.scenario_id,
            "profile": run.profile_id,
            "base_run": run.base_run_id,
            "endpoints": run.endpoints() if with_endpoints else {},
            "otlp_endpoint": run.otlp_endpoint() if with_endpoints else None,
            "lowest_card": weakest_fault(summary.breakdown),
            "injections": tallies_of(run),
            "metric_needs": summary.metrics.needs,
        }
        return cls.model_validate({**fields, **more})


_OWN_FIELDS = (
    *("id", "url", "status", "status_reason", "system_name", "case", "seed"),
    *("created_at", "ended_at", "expires_at", "recorded_by", "judge_attempt"),
)


class Run(ListedRun):
    answer: str | None
    outcome: RunOutcome | None
    usage: Usage | None
    turns: tuple[Turn, ...]
    """Empty, unless the run was a conversation."""
    state: StateComparison | None
    """How its end state differs from its base run's, if the scenario has `state`."""
    expires_if_quiet_at: datetime | None
    """Reading the run with a read-write key moves this on. Null if silence does not end it."""


def show_run(run: models.Run, *, with_endpoints: bool) -> Run:
    report = run.report
    answer = report and (full_report(run).final_answer if report.answer is None else report.answer)
    return Run.of(
        run,
        with_endpoints=with_endpoints,
        answer=answer,
        outcome=report and report.outcome,
        usage=report and report.usage,
        turns=report.turns if report else (),
        expires_if_quiet_at=run.expires_if_quiet_at,
    )


class Response(Record):
    status: int
    body: Json
    """The message, parsed if it is JSON and otherwise as text."""
    size: int
    truncated: bool
    """Only the start of the message was kept."""
    sha256: str | None

    @classmethod
    def of(cls, body: Body | None) -> Self | None:
        if body is None:
            return None

        return cls(
            status=body.status,
            body=decoded(body.text),
            size=body.size,
            truncated=body.sha256 is not None,
            sha256=body.sha256,
        )


class Arguments(Record):
    arguments: Json
    arguments_clipped: bool


class Event(Record):
    seq: int
    target: str
    tool: str
    method: str
    arguments: Json
    arguments_clipped: bool
    """A value that was too long to keep is cut, and ends in its size and hash."""
    omitted: dict[str, int] = {}
    """How many items are left out at the start of each list in a long request to a model."""
    via: events.Via
    hidden: bool
    """The proxy made this request to the model, after it withheld a call from the agent."""
    agent: str
    """Empty if the caller gave no name."""
    by_sdk: bool
    """A model's SDK marked it as its own retry."""
    step: int
    started_at: datetime
    state: Literal["in_flight", "delivered", "abandoned"] = "in_flight"
    duration_ms: float | None = None
    triggered: bool
    faults: list[str]
    """The types that took effect."""
    effects: tuple[FaultEffect, ...] = ()
    """What each injection that fired changed, or why it changed nothing."""
    upstream_called: bool | None = None
    stand_in: bool = False
    """A recording or a mock answered in the upstream's place."""
    replayed: bool = False
    """It is `stand_in`, on a target that is no mock. For a model, the call cost nothing."""
    upstream_result: Upstream | None = None
    proxy_error: str | None = None
    upstream_response: Response | None = None
    delivered_response: Response | None = None
    episode: int | None
    """The `seq` of its episode's first event."""
    verdict: Verdict | None
    trace_step: int | None
    """For an event of an episode, the position of its call in the trace, from 1."""


def show_event(
    scenario: ScenarioSpec,
    event: events.Event,
    episode: int | None = None,
    verdict: Verdict | None = None,
    trace_step: int | None = None,
) -> Event:
    start, outcome = event.start, event.outcome
    ending = outcome and {
        "state": "abandoned" if outcome.abandoned else "delivered",
        "duration_ms": round(max(outcome.ended_at - start.started_at, 0) * 1000, 1),
        "effects": outcome.effects,
        "upstream_called": not outcome.stand_in and outcome.upstream not in _NOT_REACHED,
        "stand_in": outcome.stand_in,
        "replayed": outcome.stand_in
        and any(t.name == start.target and t.replay for t in scenario.targets),
        "upstream_result": outcome.upstream,
        "proxy_error": outcome.proxy_error,
        "upstream_response": Response.of(outcome.upstream_response),
        "delivered_response": Response.of(outcome.delivered_response),
    }
    return Event.model_validate(
        {
            **vars(start),
            **_listed_arguments(start),
            **(ending or {}),
            "seq": event.seq,
            "step": event.step,
            "started_at": datetime.fromtimestamp(start.started_at, UTC),
            "triggered": bool(event.faults),
            "faults": event.faults,
            "episode": episode,
            "verdict": verdict,
            "trace_step": trace_step,
        }
    )


def _listed_arguments(start: events.CallStart) -> dict[str, Json]:
    """Shorten a long request to its latest messages, since each one repeats those before it."""
    limit = config().limits.max_kept_body_bytes
    if not (start.stored and start.stored.size > limit and start.arguments):
        return {}
    lists = {name: v for name, v in start.arguments.items() if isinstance(v, list) and v}
    omitted = {name: n for name, items in lists.items() if (n := len(items) - _fitting(items))}
    latest = start.arguments | {name: lists[name][count:] for name, count in omitted.items()}
    shown = clipped(latest, 2 * limit)
    is_clipped = start.arguments_clipped or shown is not latest
    return {"arguments": shown, "arguments_clipped": is_clipped, "omitted": omitted}


def _fitting(items: list[Json]) -> int:
    """How many of the last items fit in LISTED_BYTES. At least one does."""
    sizes = accumulate(len(json_bytes(item)) for item in reversed(items))
    return max(sum(1 for _ in takewhile(lambda size: size <= LISTED_BYTES, sizes)), 1)
