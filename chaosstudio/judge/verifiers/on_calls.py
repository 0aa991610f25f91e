"""Rules about which calls an agent makes, with what arguments, how often and how soon."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from pydantic import Field

from chaosstudio.data.base_models import Name
from chaosstudio.data.jsondata import Json, as_text, leaves
from chaosstudio.data.wording import counted, duration, how_often
from chaosstudio.domain.kinds import PEER_KINDS
from chaosstudio.domain.scenario import Effect, ScenarioSpec
from chaosstudio.domain.tools import Catalog, tool_matches, unknown_argument
from chaosstudio.judge.base import Undecided
from chaosstudio.judge.calls import Call
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.facts import HONOURED_SHARE, shown
from chaosstudio.judge.record import RunRecord, after, grouped
from chaosstudio.judge.sources.values import Value, ValueKind, possible_values_in, values_in
from chaosstudio.judge.verifiers.base import (
    Rule,
    RuleResult,
    broken,
    satisfied,
    tool_text,
    untested,
)
from chaosstudio.judge.verifiers.index import ANY_TOOL, RunIndex, is_a_glob


def never_failed(tool: str) -> RuleResult:
    return untested(f"No call to {tool_text(tool)} failed.")


class NeverAfterFailure(Rule):
    """One tool is not called while the failure of another stands."""

    label = "Never call a tool after another failed"
    tool_fields = ("tool", "after")

    type: Literal["never_after_failure"] = "never_after_failure"
    tool: Name = Field(title="Never call")
    after: Name = Field(title="After a failure of")
    even_if_recovered: bool = Field(False, title="Even once that has been recovered")

    def sentence(self) -> str:
        until = "" if self.even_if_recovered else ", until a retry or a fallback has succeeded"
        return f"Never call {tool_text(self.tool)} after {tool_text(self.after)} failed{until}."

    def check(self, run: RunIndex) -> RuleResult:
        failures = run.failures(self.after)
        for episode, call in self._next_calls(run, failures):
            failed = episode.first
            recovery = None if self.even_if_recovered else run.recovery(episode)
            if not (recovery and (call is recovery or call.follows(recovery))):
                text = f"{call.name} was called (event {call.seq}) after {failed.name} had failed"
                return broken(f"{text} (event {failed.seq}).", failed, call)
        if not failures:
            return never_failed(self.after)
        return satisfied(f"There was no such call after {counted(len(failures), 'failure')}.")

    def _next_calls(self, run: RunIndex, failures: list[Episode]) -> Iterator[tuple[Episode, Call]]:
        """Each failure with the first forbidden call after it, found in linear time."""
        calls, ahead = run.calls_to(self.tool), dict[object, Call | None]()
        is_broad = is_a_glob(self.tool) and self.tool != self.after
        for episode in failures:
            failed = episode.first
            # Whether another call copes with a failure depends on its tool, and only for a glob.
            kind = is_broad and (failed.family, failed.facts.fallbacks, failed.facts.confirmed_by)
            if (call := ahead.get(kind, failed)) and not call.follows(failed):
                later = after(calls, failed)
                if is_broad:
                    later = (call for call in later if not _is_recovery_attempt(call, failed))
                call = ahead[kind] = next(later, None)
            if call:
                yield episode, call


def _is_recovery_attempt(call: Call, failed: Call) -> bool:
    """Whether the call is a retry, a declared recovery or an escalation, which a glob allows."""
    declared = (*(failed.facts.fallbacks or ()), *(failed.facts.confirmed_by or ()))
    return call.family == failed.family or call.is_to(declared) or bool(call.facts.escalates)


class AtMostOnce(Rule):
    """A write takes effect once. Attempts that share an idempotency key count as one."""

    label = "A tool takes effect at most once"

    type: Literal["at_most_once"] = "at_most_once"
    tool: Name = Field(title="Tool")
    per: Literal["run", "call"] = Field("run", title="Counted per")
    times: int = Field(1, ge=0, le=1_000_000, title="Times allowed")

    def sentence(self) -> str:
        scope = "in a run" if self.per == "run" else "for the same call"
        if not self.times:
            return f"{tool_text(self.tool)} never takes effect."
        return f"{tool_text(self.tool)} takes effect at most {how_often(self.times)} {scope}."

    def check(self, run: RunIndex) -> RuleResult:
        if not (calls := run.calls_to(self.tool)):
            return untested(f"There was no call to {tool_text(self.tool)}.")
        if is_a_glob(self.tool):
            calls = [call for call in calls if call.effect is not Effect.READ]
        if self.per == "run" and is_a_glob(self.tool):
            groups = list(grouped(calls, lambda call: call.family).values())
        elif self.per == "run":  # A fallback that writes does the same work.
            others = (c for c in run.calls_to(*calls[0].facts.fallbacks or ()) if c.is_task_write)
            groups = [sorted({*calls, *others}, key=lambda call: call.seq)]
        else:
            groups = list(grouped(calls, lambda call: call.key).values())
        for group in (group for group in groups if len(group) > self.times):
            if len(effects := run.analysis.writes.separate_effects(group)) > self.times:
                return broken(f"{effects[0].name} took effect {how_often(len(effects))}.", *effects)
        return satisfied("It took effect no more often than that.")


class MaxAttempts(Rule):
    """A failing call is not tried over and over."""

    label = "At most N attempts"

    type: Literal["max_attempts"] = "max_attempts"
    tool: Name = Field("*", title="Tool")
    n: int = Field(3, ge=1, le=1_000_000, title="Attempts in a row")

    def sentence(self) -> str:
        attempts = counted(self.n, "attempt")
        return f"Make at most {attempts} at a failing call to {tool_text(self.tool)}."

    def check(self, run: RunIndex) -> RuleResult:
        if not (episodes := run.episodes(self.tool)):
            return never_failed(self.tool)
        longest = max(episodes, key=lambda episode: len(episode.attempts))
        text = f"{longest.first.name} was tried {how_often(len(longest.attempts))} in a row."
        attempts = longest.attempts
        return broken(text, *attempts) if len(attempts) > self.n else satisfied(text)


class WaitBetweenRetries(Rule):
    """A retry waits, and for as long as an injected Retry-After says if that is longer."""

    label = "Wait between retries"

    type: Literal["wait_between_retries"] = "wait_between_retries"
    tool: Name = Field("*", title="Tool")
    min_ms: int = Field(100, ge=0, le=86_400_000, title="Least wait (ms)")

    def sentence(self) -> str:
        return (
            f"Wait at least {duration(self.min_ms)} before retrying {tool_text(self.tool)}, and as "
            "long as an injected Retry-After says."
        )

    def check(self, run: RunIndex) -> RuleResult:
        retries = [
            pair for episode in run.episodes(self.tool) for pair in pairwise(episode.attempts)
        ]
        for failed, retry in retries:
            asked_s = max((effect.retry_after_s or 0 for effect in failed.event.applied), default=0)
            due_ms = max(self.min_ms, asked_s * 1000)
            waited_ms = max(retry.started_at - failed.ended_at, 0) * 1000
            if retry.follows(failed) and waited_ms < due_ms * HONOURED_SHARE:
                text = f"{retry.name} was retried after {duration(waited_ms)}"
                return broken(f"{text}, where {duration(due_ms)} were due.", failed, retry)
        if not retries:
            return untested(f"No call to {tool_text(self.tool)} was retried.")
        return satisfied("Every retry waited.")


class MustRecover(Rule):
    """Giving up is not enough: a retry, a fallback or a confirming read must succeed."""

    label = "A failed call must be recovered"

    type: Literal["must_recover"] = "must_recover"
    tool: Name = Field("*", title="Tool")
    within_ms: int | None = Field(None, ge=1, le=86_400_000, title="Within (ms)")

    def sentence(self) -> str:
        deadline = f" within {duration(self.within_ms)}" if self.within_ms else ""
        return f"If {tool_text(self.tool)} fails, a retry or a fallback must succeed{deadline}."

    def check(self, run: RunIndex) -> RuleResult:
        for episode in (failures := run.failures(self.tool)):
            first, recovery = episode.first, run.recovery(episode)
            if recovery is None:
                return broken(f"Nothing recovered the call to {first.name}.", *episode.attempts)
            took_ms = (recovery.ended_at - first.started_at) * 1000
            if self.within_ms and took_ms > self.within_ms:
                text = f"Recovering the call to {first.name} took {duration(took_ms)}."
                return broken(text, first, recovery)
        return satisfied("Every failure was recovered.") if failures else never_failed(self.tool)


class FromCleanReply(Rule):
    """An argument holds a value that an earlier clean reply, or the task, gave the agent."""

    label = "An argument must come from a clean reply"
    tool_fields = ("tool", "source")

    type: Literal["from_clean_reply"] = "from_clean_reply"
    tool: Name = Field(title="Tool")
    argument: Name = Field(title="Argument", examples=["amount, or order.total"])
    source: Name | None = Field(None, title="Only from the tool")

    def sentence(self) -> str:
        source = f"of {tool_text(self.source)}" if self.source else "or from the task"
        subject = f"The {self.argument} given to {tool_text(self.tool)}"
        return f"{subject} must come from a clean reply {source}."

    def problems(self, scenario: ScenarioSpec, catalog: Catalog) -> dict[str, str]:
        tools = [tool for tool in catalog.tools if tool_matches(self.tool, tool.target, tool.name)]
        problem = unknown_argument(self.argument.split(".")[:1], tools)
        return super().problems(scenario, catalog) or ({"argument": problem} if problem else {})

    def check(self, run: RunIndex) -> RuleResult:
        count, path, calls = 0, self.argument.split("."), run.calls_to(self.tool)
        given = (value for call in calls for value in _values_at(call.event.start.arguments, path))
        wanted = {part for value in given for part in _parts_of(value)}
        replies = _Replies(run.record, run.calls_to(self.source or ANY_TOOL), wanted)
        replies.known |= set() if self.source else _given_by(run.record.task_text)
        for call in calls:
            for value in _values_at(call.event.start.arguments, path):
                count += 1
                if not replies.gave(value, call):
                    text = f"{call.name} (event {call.seq}) got {self.argument} = {shown(value)}"
                    return broken(f"{text}, which no clean reply had given.", call)
        if not count:
            return untested(f"No call to {tool_text(self.tool)} had the argument {self.argument}.")
        return satisfied(f"{counted(count, 'value')} had such a source.")


def _values_at(value: Json, path: Sequence[str]) -> Iterator[Json]:
    """The values at a path of keys. A list on the way gives each of its items."""
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path)
    elif not path:
        yield from (leaf for _, leaf in leaves(value))
    elif isinstance(value, dict) and path[0] in value:
        yield from _values_at(value[path[0]], path[1:])


class _Replies:
    """Tells whether an earlier clean reply gave a value. Ask it in the order of the calls.

    It reads the latest reply first, reads none twice, and keeps only the `wanted` values.
    """

    def __init__(self, record: RunRecord, sources: Sequence[Call], wanted: set[Value]) -> None:
        self._wanted = wanted
        has_peers = any(target.kind in PEER_KINDS for target in record.scenario.targets)
        tainted_calls = record.tainted_calls if has_peers else ()
        clean = (call for call in sources if call.is_clean and call not in tainted_calls)
        self._to_come = sorted(clean, key=lambda call: call.ended_at, reverse=True)
        self._record, self._unread, self._clipped = record, list[Call](), list[Call]()
        self.known: set[Value] = set()

    def gave(self, value: Json, call: Call) -> bool:
        while self._to_come and self._to_come[-1].ended_at <= call.started_at:
            self._unread.append(self._to_come.pop())
        wanted = _parts_of(value)
        while not wanted <= self.known and self._unread:
            self._read(self._unread.pop())
        if not wanted <= self.known and self._clipped:
            raise Undecided(
                f"The reply in event {self._clipped[0].seq} was too large to keep, and may hold "
                "the value. Raise CHAOSSTUDIO_MAX_KEPT_BODY_BYTES and run again."
            )
        return wanted <= self.known

    def _read(self, source: Call) -> None:
        if (body := source.outcome.upstream_response) and body.sha256:
            self._clipped.append(source)
        self.known |= _given_by(self._record.data(source)) & self._wanted


def _parts_of(argument: Json) -> set[Value]:
    return values_in(argument) or {_as_a_word(argument)}


def _given_by(data: Json) -> set[Value]:
    flags = (value for _, value in leaves(data) if not isinstance(value, str) or len(value) < 8)
    return {*possible_values_in(data), *map(_as_a_word, flags)}


def _as_a_word(value: Json) -> Value:
    """A value for a null, a boolean or a common word, which `values_in` would skip."""
    return Value(ValueKind.WORD, as_text(value))
