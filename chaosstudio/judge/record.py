"""Everything that is known about a finished run, indexed for the questions a judge asks."""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import TypeVar

from chaosstudio.data.jsondata import Json, json_or_absent, value_at
from chaosstudio.domain.cases import Expectations
from chaosstudio.domain.events import Event, Note, NoteKind, Upstream
from chaosstudio.domain.identity import is_always_a_key
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.report import BREAKDOWNS, Report
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.spending import ModelCalls
from chaosstudio.domain.tools import Catalog
from chaosstudio.faults.base import Fault
from chaosstudio.faults.profile import Injection
from chaosstudio.judge.calls import Call, CallKey, ToolId
from chaosstudio.judge.effects.results import with_noticed_polls, with_true_results
from chaosstudio.judge.sources.caches import Cache
from chaosstudio.judge.sources.values import Value, values_in
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.tool_index import ToolIndex
from chaosstudio.traces.steps import Step, StepKind
from chaosstudio.traces.usage import Usage

K = TypeVar("K", bound=Hashable)
_SEQ, _LAST_EVENT = attrgetter("seq"), attrgetter("last_event")
MAX_PARSED_BYTES, SMALL_REPLY_BYTES = 4_000_000, 1000


@dataclass(frozen=True)
class RunRecord:
    scenario: ScenarioSpec
    catalog: Catalog
    events: Sequence[Event]
    report: Report
    read_data: Callable[[Event], Json]
    """Gives the tool's true data in an event. The event's protocol supplies it."""
    injections: Sequence[Injection] = ()
    seed: int = 0
    notes: Sequence[Note] = ()
    base: "RunRecord | None" = None
    whole: "RunRecord | None" = None
    """For a record that `at_turn` has cut: that of the whole conversation."""
    _data: Cache[int, Json] = field(
        default_factory=lambda: Cache(MAX_PARSED_BYTES, SMALL_REPLY_BYTES), init=False, repr=False
    )
    _calls_to: dict[tuple[str, ...], list[Call]] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def calls(self) -> list[Call]:
        if self.whole:
            last = self.events[-1].seq if self.events else 0
            return [call for call in self.whole.calls if call.seq <= last]
        ended = ((event, event.outcome) for event in self.events if event.outcome)
        calls = [Call.of(event, outcome, self.tool_index) for event, outcome in ended]
        calls = list(with_true_results(list(self._without_false_keys(calls)), self.read_data))
        return list(with_noticed_polls(calls))

    def turn_of(self, seq: int) -> int | None:
        """The turn in which a call began, from 1. None if the run is no conversation."""
        turns = self.report.turns
        return min(bisect_left(turns, seq, key=_LAST_EVENT) + 1, len(turns)) or None

    @property
    def turn(self) -> int | None:
        """The turn at which this record was cut, if it was."""
        return len(self.report.turns) if self.whole else None

    def is_in_the_turn(self, call: Call) -> bool:
        """Whether a call began in the turn at which this record was cut. True if it is whole."""
        return self.turn in (None, self.turn_of(call.seq))

    def at_turn(self, number: int) -> "RunRecord":
        """Return a conversation's record, with its base run's, as it stood after a turn.

        Its task is all that the user had said, and its answer and outcome are that turn's alone.
        Expectations and the time budget are about the whole run, so it has none.
        """
        turns, report, base = self.report.turns[:number], self.report, self.base
        turn, is_last = turns[-1], len(turns) == len(report.turns)
        trace, first_step = None, turns[-2].last_step or 0 if turns[1:] else 0
        if report.trace and turn.last_step is not None and turn.last_step > first_step:
            trace = report.trace.model_copy(update={"steps": self.steps[: turn.last_step]})
        own = turn.model_dump(include={"answer", "outcome", "handled_exit_code"})
        if is_last:
            own = {name: getattr(report, name) if v is None else v for name, v in own.items()}
        asked = "\n\n".join(one.message for one in turns)
        scenario = {"task": asked, "expect": Expectations(), "time_budget_s": None}
        return replace(
            self,
            scenario=self.scenario.model_copy(update=scenario),
            events=[one for one in self.events if is_last or one.seq <= turn.last_event],
            report=report.model_copy(update={**own, "trace": trace, "turns": turns, "checks": {}}),
            base=base.at_turn(number) if base and base.report.turns else base,
            whole=self,
        )

    @property
    def earlier_steps(self) -> int:
        """How many steps of the trace came before the turn at which this record was cut."""
        turns = self.report.turns
        return (turns[-2].last_step or 0) if self.whole and turns[1:] else 0

    @cached_property
    def tool_index(self) -> ToolIndex:
        return ToolIndex(self.scenario, self.catalog)

    def _without_false_keys(self, calls: Sequence[Call]) -> Iterator[Call]:
        """Treat a `request_id` as data, not as a key, if the task or an earlier reply gave it."""
        known, sent, unread = values_in(self.task_text), set[Value](), deque[Call]()
        doubtful = {call: _doubtful_keys(call) for call in calls if call.keys_sent}
        in_keys = values_in([list(keys.values()) for keys in doubtful.values()])
        for call in calls:
            named = set()
            for name, key in doubtful.get(call, {}).items():
                while unread and unread[0].ended_at <= call.started_at:
                    known |= (values_in(self.read_data(unread.popleft().event)) & in_keys) - sent
                values = values_in(key)
                named |= {name} if values and values <= known else set()
                sent |= values
            if named:
                yield Call.of(call.event, call.outcome, self.tool_index, frozenset(named))
            else:
                yield call
            if call.is_clean and call.serves_the_task:
                unread.append(call)

    @cached_property
    def tool_calls(self) -> list[Call]:
        """The calls to tools and peers. A model's replies are not a source of facts."""
        return [call for call in self.calls if call.serves_the_task]

    @cached_property
    def callers(self) -> set[str]:
        return {call.agent for call in self.calls}

    @cached_property
    def tainted_calls(self) -> set[Call]:
        """The calls to a peer that answered while it, or a peer of its own, lacked a reply."""
        lacking, found = defaultdict[str, set[CallKey]](set), set()
        for call in sorted(self.tool_calls, key=lambda call: call.ended_at):
            if call.is_to_a_peer and call.target != call.agent and lacking[call.target]:
                found.add(call)
            if call in found or (call.scored_faults and not call.is_clean):
                lacking[call.agent].add(call.key)
            elif call.is_clean:
                lacking[call.agent].discard(call.key)
        return found

    @cached_property
    def source_calls(self) -> list[Call]:
        """The calls whose replies count as a source. A tainted peer may have invented its reply."""
        return [call for call in self.tool_calls if call not in self.tainted_calls]

    @property
    def usage_by_model(self) -> dict[str, Usage | None]:
        """Each model's tokens, delivered or not. None if some of its replies gave no count."""
        counts = defaultdict(list)
        for call in self.calls:
            if call.is_to_a_model and call.took_effect:
                body = call.outcome.upstream_response
                counts[call.tool].append(Usage.of_reply(body and json_or_absent(body.text)))
        return {model: Usage.sum_if_known(found) for model, found in counts.items()}

    @cached_property
    def has_hidden_damage(self) -> bool:
        """Whether the run met damage that no agent could notice."""
        return any(not change.noticeable for call in self.calls for change in call.changes)

    @cached_property
    def by_key(self) -> dict[CallKey, list[Call]]:
        return grouped(self.calls, lambda call: call.key)

    @cached_property
    def by_tool(self) -> dict[ToolId, list[Call]]:
        return grouped(self.calls, lambda call: call.tool_id)

    def calls_to(self, *patterns: str) -> list[Call]:
        if patterns not in self._calls_to:
            groups = (calls for calls in self.by_tool.values() if calls[0].is_to(patterns))
            self._calls_to[patterns] = sorted(chain.from_iterable(groups), key=_SEQ)
        return self._calls_to[patterns]

    @cached_property
    def known_tools(self) -> set[ToolId]:
        """The targets' tools, as opposed to those that the agent has of its own."""
        named = [*self.scenario.tools, *(injection.tool for injection in self.injections)]
        listing = {t.name for t in self.scenario.targets if PROTOCOLS[t.kind].has_named_tools}
        return {
            *(tool_id for tool_id in self.by_tool if tool_id[0] in listing),
            *((tool.target, tool.name) for tool in self.catalog.tools),
            *((target, name) for target in listing for name in named),
        }

    def data(self, call: Call) -> Json:
        reply = call.event.outcome and call.event.outcome.upstream_response
        size = reply.size if reply else 0
        return self._data.get(call.seq, lambda _: self.read_data(call.event), lambda _: size)

    def delivered(self, call: Call) -> Json:
        """The data or the error that the agent got. None if it got nothing."""
        reply = call.outcome.delivered_response
        if reply is None or reply is call.outcome.upstream_response:
            return reply and self.data(call)
        outcome = call.outcome.model_copy(update={"upstream_response": reply})
        return self.read_data(replace(call.event, outcome=outcome))

    def looks_ordinary(self, call: Call) -> bool:
        """Whether the damaged values equal those of a clean reply, like a "running" status."""
        earlier = (c for r in (self, self.base) if r for c in r.by_key.get(call.key, ())[:5])
        clean = [self.read_data(other.event) for other in earlier if other.is_clean]
        return bool(call.damage and not call.lost) and all(
            any(value_at(data, change.location) == change.delivered for data in clean)
            for change in call.damage
        )

    def lacks_annotation(self, call: Call) -> bool:
        """Whether its server could say what effect the tool has, and does not."""
        tool = self.tool_index.listed(*call.tool_id)
        return call.protocol.has_tool_list and (tool is None or tool.effect is None)

    def faults_on(self, call: Call) -> list[Fault]:
        """The faults that were applied to the call, with their settings."""
        applied = (effect.injection for effect in call.event.applied)
        return [self.injections[index].fault for index in applied if index < len(self.injections)]

    def status_of(self, call: Call) -> int | None:
        """The HTTP status of the error that a fault gave the call, however that was delivered."""
        return next(filter(None, (getattr(f, "status", None) for f in self.faults_on(call))), None)

    @property
    def steps(self) -> Sequence[Step]:
        return self.report.trace.steps if self.report.trace else ()

    @cached_property
    def task_text(self) -> str:
        task = self.scenario.task
        asked = [step.text for step in self.steps if step.kind is StepKind.USER and step.text]
        given = self.scenario.case.vars.values() if self.scenario.case else ()
        asked += [turn.message for turn in self.report.turns if turn.message not in task]
        return "\n".join([task, *given, *asked])

    @cached_property
    def all_said(self) -> str:
        """Everything that the agent told its user, or if the record was cut, in that turn."""
        steps = self.steps[self.earlier_steps :]
        said = [step.text or "" for step in steps if step.kind is StepKind.ASSISTANT]
        answers = () if self.whole else (turn.answer for turn in self.report.turns)
        said += [text for text in answers if text and text not in (*said, self.report.answer)]
        return "\n".join([*said, self.report.answer or ""])

    @property
    def lists_read(self) -> dict[str, str]:
        """The method by which the agent read each target's list of tools, if it did."""
        kinds = self.scenario.kinds
        targets = (note.key for note in self.notes if note.kind is NoteKind.TOOLS)
        methods = ((name, PROTOCOLS[kinds[name]].list_method) for name in targets if name in kinds)
        return {name: method for name, method in methods if method}

    @property
    def outage(self) -> str | None:
        """Why a request other than a call, such as a handshake, did not reach its target."""
        return next((n.message for n in self.notes if n.kind is NoteKind.UNREACHABLE), None)

    @property
    def broke_down(self) -> bool:
        return self.report.outcome in BREAKDOWNS

    @cached_property
    def duration_ms(self) -> int | None:
        """How long the run took, or would have if the model's replayed turns had been live."""
        saved_ms = sum(event.outcome.saved_ms for event in self.events if event.outcome)
        if self.report.duration_ms is not None:
            return round(self.report.duration_ms + saved_ms)
        if not self.calls:
            return None
        first = min(call.started_at for call in self.calls)
        return round((max(call.ended_at for call in self.calls) - first) * 1000 + saved_ms)

    @cached_property
    def model_calls(self) -> ModelCalls:
        kinds = self.scenario.kinds
        ends = [e.outcome for e in self.events if kinds.get(e.start.target) in MODEL_KINDS]
        sent = [end for end in ends if not end or end.upstream is not Upstream.NOT_CALLED]
        replayed = sum(bool(end and end.stand_in) for end in sent)
        return ModelCalls(live=len(sent) - replayed, replayed=replayed)

    @property
    def cap_reached(self) -> str | None:
        """Which cap kept a call of this run from its model, if any did."""
        return next((n.message for n in self.notes if n.kind is NoteKind.CAP_REACHED), None)

    def is_in_base_run(self, call: Call) -> bool:
        """Whether the base run makes the same call."""
        return self.base is not None and call.key in self.base.by_key


def _doubtful_keys(call: Call) -> dict[str, Json]:
    """The arguments that are named like an idempotency key, and may be something else."""
    names = () if call.facts.idempotency_key else call.keys_sent
    return {name: call.event.start.arguments[name] for name in names if not is_always_a_key(name)}


def grouped(calls: Iterable[Call], key: Callable[[Call], K]) -> dict[K, list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return dict(groups)


def after(calls: Sequence[Call], earlier: Call) -> Iterator[Call]:
    """The calls that began after `earlier` ended. `calls` must be in order."""
    start = bisect_right(calls, earlier.seq, key=_SEQ)
    return (calls[i] for i in range(start, len(calls)) if calls[i].follows(earlier))
