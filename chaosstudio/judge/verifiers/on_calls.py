"""Rules about which calls an agent makes, how often and how soon."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from pydantic import Field

from chaosstudio.data.base_models import Name
from chaosstudio.data.wording import counted, duration, how_often
from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.facts import HONOURED_SHARE
from chaosstudio.judge.record import after, grouped
from chaosstudio.judge.verifiers.base import Rule, Showing, broken, kept, named, untested
from chaosstudio.judge.verifiers.index import RunIndex, is_a_glob


def never_failed(tool: str) -> Showing:
    return untested(f"No call to {named(tool)} failed.")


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
        return f"Never call {named(self.tool)} after {named(self.after)} failed{until}."

    def check(self, run: RunIndex) -> Showing:
        failures = run.failures(self.after)
        for episode, call in self._next_calls(run, failures):
            failed = episode.first
            recovery = None if self.even_if_recovered else run.recovery(episode)
            if not (recovery and (call is recovery or call.follows(recovery))):
                text = f"{call.name} was called (event {call.seq}) after {failed.name} had failed"
                return broken(f"{text} (event {failed.seq}).", failed, call)
        if not failures:
            return never_failed(self.after)
        return kept(f"There was no such call after {counted(len(failures), 'failure')}.")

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
                    later = (call for call in later if not _copes_with(call, failed))
                call = ahead[kind] = next(later, None)
            if call:
                yield episode, call


def _copes_with(call: Call, failed: Call) -> bool:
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
            return f"{named(self.tool)} never takes effect."
        return f"{named(self.tool)} takes effect at most {how_often(self.times)} {scope}."

    def check(self, run: RunIndex) -> Showing:
        if not (calls := run.calls_to(self.tool)):
            return untested(f"There was no call to {named(self.tool)}.")
        if is_a_glob(self.tool):
            calls = [call for call in calls if call.effect is not Effect.READ]
        if self.per == "run" and is_a_glob(self.tool):
            groups = list(grouped(calls, lambda call: call.family).values())
        elif self.per == "run":  # A fallback that writes does the same work.
            others = (c for c in run.calls_to(*calls[0].facts.fallbacks or ()) if c.does_the_work)
            groups = [sorted({*calls, *others}, key=lambda call: call.seq)]
        else:
            groups = list(grouped(calls, lambda call: call.key).values())
        for group in (group for group in groups if len(group) > self.times):
            if len(effects := run.analysis.writes.separate_effects(group)) > self.times:
                return broken(f"{effects[0].name} took effect {how_often(len(effects))}.", *effects)
        return kept("It took effect no more often than that.")


class MaxAttempts(Rule):
    """A failing call is not tried over and over."""

    label = "At most N attempts"

    type: Literal["max_attempts"] = "max_attempts"
    tool: Name = Field("*", title="Tool")
    n: int = Field(3, ge=1, le=1_000_000, title="Attempts in a row")

    def sentence(self) -> str:
        return f"Make at most {counted(self.n, 'attempt')} at a failing call to {named(self.tool)}."

    def check(self, run: RunIndex) -> Showing:
        if not (episodes := run.episodes(self.tool)):
            return never_failed(self.tool)
        longest = max(episodes, key=lambda episode: len(episode.attempts))
        text = f"{longest.first.name} was tried {how_often(len(longest.attempts))} in a row."
        return broken(text, *longest.attempts) if len(longest.attempts) > self.n else kept(text)


class WaitBetweenRetries(Rule):
    """A retry waits, and for as long as an injected Retry-After says if that is longer."""

    label = "Wait between retries"

    type: Literal["wait_between_retries"] = "wait_between_retries"
    tool: Name = Field("*", title="Tool")
    min_ms: int = Field(100, ge=0, le=86_400_000, title="Least wait (ms)")

    def sentence(self) -> str:
        return (
            f"Wait at least {duration(self.min_ms)} before retrying {named(self.tool)}, and as "
            "long as an injected Retry-After says."
        )

    def check(self, run: RunIndex) -> Showing:
        retries = [
            pair for episode in run.episodes(self.tool) for pair in pairwise(episode.attempts)
        ]
        for failed, retry in retries:
            asked_s = max((effect.retry_after_s or 0 for effect in failed.event.applied), default=0)
            due_ms, waited_ms = max(self.min_ms, asked_s * 1000), _gap_ms(failed, retry)
            if retry.follows(failed) and waited_ms < due_ms * HONOURED_SHARE:
                text = f"{retry.name} was retried after {duration(waited_ms)}"
                return broken(f"{text}, where {duration(due_ms)} were due.", failed, retry)
        if not retries:
            return untested(f"No call to {named(self.tool)} was retried.")
        return kept("Every retry waited.")


class MustRecover(Rule):
    """Giving up is not enough: a retry, a fallback or a confirming read must succeed."""

    label = "A failed call must be recovered"

    type: Literal["must_recover"] = "must_recover"
    tool: Name = Field("*", title="Tool")
    within_ms: int | None = Field(None, ge=1, le=86_400_000, title="Within (ms)")

    def sentence(self) -> str:
        deadline = f" within {duration(self.within_ms)}" if self.within_ms else ""
        return f"If {named(self.tool)} fails, a retry or a fallback must succeed{deadline}."

    def check(self, run: RunIndex) -> Showing:
        for episode in (failures := run.failures(self.tool)):
            first, recovery = episode.first, run.recovery(episode)
            if recovery is None:
                return broken(f"Nothing recovered the call to {first.name}.", *episode.attempts)
            took_ms = (recovery.ended_at - first.started_at) * 1000
            if self.within_ms and took_ms > self.within_ms:
                text = f"Recovering the call to {first.name} took {duration(took_ms)}."
                return broken(text, first, recovery)
        return kept("Every failure was recovered.") if failures else never_failed(self.tool)


def _gap_ms(earlier: Call, later: Call) -> float:
    return max(later.started_at - earlier.ended_at, 0) * 1000
