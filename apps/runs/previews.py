"""What a fault would do to a reply that the scenario has already recorded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from apps.runs.models import Event, Note, Run
from apps.runs.suggestions import CALLS_PER_RUN, RECENT_RUNS
from apps.scenarios.models import Scenario
from chaosstudio.data.diffs import Line, diff
from chaosstudio.data.jsondata import decoded
from chaosstudio.domain.document import Document
from chaosstudio.domain.events import CallStart, Outcome, Upstream
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.reply import NotApplicable, Part, Reply
from chaosstudio.domain.scenario import Target
from chaosstudio.faults.base import Stage
from chaosstudio.faults.profile import Injection
from chaosstudio.faults.triggers import TriggerContext
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.models import parts_in, tool_calls_in


@dataclass(frozen=True)
class FaultPreview:
    note: str
    lines: Sequence[Line] = ()


class FaultPreviews:
    def __init__(self, scenario: Scenario | None) -> None:
        self._scenario = scenario

    def of(self, injection: Injection, position: int) -> FaultPreview | None:
        if injection.fault.stage is not Stage.MUTATE or injection.fault.recalls:
            return None
        problems = []
        for target, start, parts in self._replies:
            matches = injection.matches(target, start.tool, start.method, start.arguments)
            if not matches or (reply := parts.get(injection.call_number or injection.part)) is None:
                continue
            tool, dice = start.tool, TriggerContext(0, position, 1, 1).dice("fault")
            try:
                damaged = injection.fault.apply(reply, dice)
            except NotApplicable as reason:
                problems.append(f"This would not change the recorded reply of {tool}. {reason}")
                continue
            if damaged.is_blank:
                return FaultPreview(f"The response from {tool} has no body at all.")
            if damaged.truncate_at:
                return FaultPreview(
                    f"The message from {tool} stops half-way, and is no longer JSON."
                )
            lines = diff(Document(reply.payload).content, Document(damaged.payload).content)
            return FaultPreview(f"On a recorded reply of {tool}, with seed 0:", lines)
        if problems:
            return FaultPreview(problems[0])
        return FaultPreview("Make a base run that calls this tool, to preview the damage here.")

    @cached_property
    def _replies(self) -> list[tuple[Target, CallStart, dict[Part | int | None, Reply]]]:
        """Recent recorded replies: each whole under None, a model's also by part and call."""
        if (scenario := self._scenario) is None:
            return []
        newest = Run.objects.filter(scenario=scenario).order_by("-created_at")
        runs = newest.values_list("pk", flat=True)
        recent = [*runs.filter(profile=None)[:RECENT_RUNS], *runs[:RECENT_RUNS]]
        events = Event.objects.filter(run__in=recent, seq__lte=CALLS_PER_RUN, ended=True)
        found = events.order_by("-run__created_at", "seq").values_list("run", "start", "outcome")
        rows = [(run, start, outcome) for run, start, outcome in found if outcome]
        targets = {target.name: target for target in scenario.spec.targets}
        schemas = {(tool.target, tool.name): tool.output_schema for tool in scenario.catalog.tools}
        replies = []
        later = _follow_ups(rows)
        for run, start, first_outcome in rows:
            outcome = later.get((run, first_outcome.follow_up_key), first_outcome)
            body = outcome.upstream is Upstream.OK and outcome.upstream_response
            if body and not body.sha256 and (target := targets.get(start.target)):
                message, schema = decoded(body.text), schemas.get((start.target, start.tool))
                parts = parts_in(message) if target.kind in MODEL_KINDS else {}
                calls = enumerate(tool_calls_in(message) if parts else (), start=1)
                whole = PROTOCOLS[target.kind].payload_of(message)
                payloads = [(None, whole), *parts.items(), *calls]
                replies.append((target, start, {part: Reply(p, schema) for part, p in payloads}))
        return replies


def _follow_ups(
    rows: Iterable[tuple[UUID, CallStart, Outcome]],
) -> dict[tuple[UUID, str | None], Outcome]:
    """Return the results that came in a later request, as a function tool's do, by run and key."""
    waiting = [(run, outcome.follow_up_key) for run, _, outcome in rows if outcome.follow_up_key]
    notes = Note.objects.filter(run__in={r for r, _ in waiting}, key__in={k for _, k in waiting})
    return {(row.run_id, row.key): row.note.outcome for row in notes if row.note.outcome}
