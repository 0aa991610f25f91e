"""The JSON export behind a share link: what the link's page shows, cut where the page cuts it.

Every field is named here, so that one added to a run does not leave the workspace by itself.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from apps.comparison.overview import SHOWN_FINDINGS, SHOWN_STEPS, Overview
from apps.comparison.sharing import visible_events
from apps.comparison.timeline import CallDetail, details_of
from apps.runs.models import Run
from apps.runs.records import CHUNK, rows_of
from chaosstudio.data.jsondata import Json, as_text, json_bytes
from chaosstudio.data.wording import shortened
from chaosstudio.domain.verdicts import Verdict
from chaosstudio.traces.steps import Step

_SUMMARY_FIELDS: Json = {
    **dict.fromkeys(("task_score", "duration_ms", "cost", "judge", "overridden"), True),
    **dict.fromkeys(("classes", "coherence"), True),
    "breakdown": {"__all__": {"score", "weight", "episodes"}},
    "verifiers": {"__all__": {"sentence", "held", "tested", "reason", "events"}},
}
_FINDING_FIELDS = {"code", "severity", "message", "recommendation", "events"}
_EVENT_FIELDS = {
    *("seq", "target", "agent", "via", "hidden", "state"),
    *("duration_ms", "triggered", "faults", "episode"),
}
_VERDICT_FIELDS = {"classification", "points", "reason", "judged_by", "turn"}


def render_shared_json(run: Run) -> Iterator[bytes]:
    head = {
        "format_version": 1,
        "shared": True,
        "run": _run(Overview(run)),
        "scenario": {"name": run.scenario_spec.name},
        "profile": {"name": run.title} if run.profile_id else None,
        "base_run": _column(Overview(run.base_run)) if run.base_run else None,
        "trace": {"steps": _steps(run.trace.steps[:SHOWN_STEPS])} if run.trace else None,
    }
    yield json_bytes(head).removesuffix(b"}") + b',\n"events":['
    events, separator = visible_events(run, rows_of(run), is_shared=True), b"\n"
    while chunk := list(islice(events, CHUNK)):
        for detail in details_of(run, chunk):
            yield separator + json_bytes(_event(detail))
            separator = b",\n"
    yield b"]}\n"


def _column(overview: Overview) -> dict[str, Json]:
    """A column of the table that sets the base run beside the chaos run."""
    run, summary = overview.run, overview.summary
    return {
        "status": run.status,
        "system_name": run.system_name,
        "score": run.score,
        "task_score": summary.task_score,
        "duration_ms": summary.duration_ms,
        "calls": overview.call_count,
        "cost": summary.cost,
        "answer": _clipped(overview.answer, 240),
    }


def _run(overview: Overview) -> dict[str, Json]:
    run, summary = overview.run, overview.summary
    diagnosis = summary.diagnosis if summary.classes else None
    return {
        "id": str(run.pk),
        "kind": "chaos" if run.profile_id else "base",
        "status_reason": run.status_reason,
        "seed": run.seed,
        "recorded_by": run.recorded_by,
        "created_at": run.created_at.isoformat(),
        **_column(overview),
        **summary.model_dump(mode="json", include=_SUMMARY_FIELDS),
        "solved": f"{overview.solved.word}. {overview.solved.detail}",
        "safe": f"{overview.safe.word}. {overview.safe.detail}",
        "metrics": summary.metrics.model_dump(mode="json") if run.score is not None else None,
        "injections": [
            {"sentence": one.sentence, "matched": one.matched, "fired": one.fired}
            for one in overview.tallies
        ],
        "findings": [
            finding.model_dump(mode="json", include=_FINDING_FIELDS)
            for finding in summary.findings[:SHOWN_FINDINGS]
        ],
        "diagnosis": diagnosis
        and {"title": diagnosis.title, "reason": _clipped(diagnosis.reason, 400)},
        "answer": _clipped(overview.answer, 5000),
        "turns": [
            {"answer": _clipped(row.turn.answer, 600), "last_event": row.turn.last_event}
            for row in overview.turns
        ],
    }


def _event(detail: CallDetail) -> dict[str, Json]:
    event = detail.event
    responses = event.upstream_response, event.delivered_response
    has_no_status = detail.label.is_a_function or detail.is_over_stdio
    upstream, delivered = (None, None) if has_no_status else responses
    return {
        **event.model_dump(mode="json", include=_EVENT_FIELDS),
        "tool": _clipped(detail.label.name, 80),
        "arguments": _clipped(event.arguments, 2000),
        "upstream_status": upstream and upstream.status,
        "delivered_status": delivered and delivered.status,
        "reply": [{"kind": line.kind, "text": line.text} for line in detail.lines],
        "verdict": event.verdict and _verdict(event.verdict),
    }


def _verdict(verdict: Verdict) -> dict[str, Json]:
    return {
        **verdict.model_dump(mode="json", include=_VERDICT_FIELDS),
        "evidence": [{"text": fact.text, "events": fact.events} for fact in verdict.evidence],
    }


def _steps(steps: Sequence[Step]) -> list[Json]:
    return [
        {
            "kind": step.kind,
            "tool": _clipped(step.tool, 200),
            "arguments": _clipped(step.arguments, 300) if step.tool else None,
            "text": _clipped(step.text, 600),
        }
        for step in steps
    ]


def _clipped(value: Json, length: int) -> Json:
    """The value itself if the page shows it whole, and else the text that the page shows."""
    text = as_text(value)
    return value if (shown := shortened(text, length)) == text else shown
