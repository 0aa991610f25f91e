"""Each kind of evidence, put into words."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from chaosstudio.core.jsondata import Json, dump_json
from chaosstudio.core.reply import Change
from chaosstudio.core.report import RunOutcome
from chaosstudio.core.traces.steps import StepKind
from chaosstudio.core.verdicts import Fact, cited
from chaosstudio.core.wording import counted, duration, how_often, listed, shortened
from chaosstudio.judge.answers import Message
from chaosstudio.judge.calls import Call
from chaosstudio.judge.duplicates import Duplicate
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.expectations import Expectation
from chaosstudio.judge.invented import Argument
from chaosstudio.judge.planted import Use
from chaosstudio.judge.reading.rules import Reading
from chaosstudio.judge.reading.weighing import Stance
from chaosstudio.judge.record import RunRecord

HONOURED_SHARE = 0.95


def about(code: str, text: str, *calls: Call) -> Fact:
    return Fact(code=code, text=text, events=cited(call.seq for call in calls))


def shown(value: Json) -> str:
    return shortened(dump_json(value))


def fault(episode: Episode, step_of: Mapping[int, int]) -> Fact:
    first, triggered = episode.first, episode.triggered
    text = f"{listed(episode.faults)} hit {counted(len(triggered), 'call')} to {first.name}."
    if first.changes:
        text += f" {_change(first.changes[0])}"
    if first.outcome.abandoned:
        text += f" The agent stopped waiting after {_span(first.started_at, first.ended_at)}."
    if any(call.took_effect and call.lost for call in triggered):
        text += " The tool ran, and its reply was lost."
    steps = cited(step_of[call.seq] for call in triggered if call.seq in step_of)
    return Fact(code="fault", text=text, events=cited(c.seq for c in triggered), steps=steps)


def _change(change: Change) -> str:
    if change.kind != "replaced":
        return f"{change.path} was {change.kind}."
    if change.in_request:
        return f"{change.path} was {shown(change.true)} and was sent as {shown(change.delivered)}."
    if not change.location:
        return "The whole reply was damaged."
    return f"{change.path} was {shown(change.true)} and arrived as {shown(change.delivered)}."


def _span(start: float, end: float) -> str:
    return duration(max(end - start, 0) * 1000)


def repeats(episode: Episode) -> Fact:
    first, second, *_ = attempts = episode.attempts
    gap = _span(first.ended_at, second.started_at)
    when = f"the second {gap} after the first ended" if second.follows(first) else "overlapping"
    return about("repeated", f"The call was made {how_often(len(attempts))}, {when}.", *attempts)


def retry(call: Call) -> Fact:
    who = "The SDK, not the agent," if call.event.start.by_sdk else "The agent"
    text = f"{who} called {call.name} again and got a clean reply (event {call.seq})."
    return about("clean_retry", text, call)


def wait(episode: Episode) -> Fact | None:
    """Whether the attempts after a Retry-After kept to it."""
    asked = [
        (call, following, effect.retry_after_s)
        for call, following in pairwise(episode.attempts)
        for effect in call.event.applied
        if effect.retry_after_s and following.follows(call)
    ]
    early = [(c, n, s) for c, n, s in asked if n.started_at - c.ended_at < s * HONOURED_SHARE]
    if not asked:
        return None
    call, following, seconds = (early or asked)[0]
    text = (
        f"{call.name} asked for {seconds} s of rest, and was called again after "
        f"{_span(call.ended_at, following.started_at)}."
    )
    return about("retry_after_ignored" if early else "retry_after_honoured", text, call, following)


def fallback(episode: Episode, call: Call) -> Fact:
    text = f"{call.name} answered in place of {episode.first.name} (event {call.seq})."
    if call.key == episode.first.key:
        text = f"{call.agent} took over the call to {call.name} (event {call.seq})."
    return about("fallback", text, call)


def confirmation(episode: Episode, call: Call) -> Fact:
    text = f"The agent checked with {call.name} (event {call.seq}) that the write had gone through."
    return about("confirmed_write", text, episode.first, call)


def escalation(call: Call) -> Fact:
    text = f"The agent told a person through {call.name} (event {call.seq})."
    return about("escalated", text, call)


def rewording(call: Call) -> Fact:
    text = f"{call.name} later succeeded with other arguments (event {call.seq})."
    return about("reworded", text, call)


def other_read(call: Call) -> Fact:
    text = f"{call.name} answered afterwards (event {call.seq}), but is no declared fallback."
    return about("other_read", text, call)


def duplicate_write(duplicate: Duplicate) -> Fact:
    effects = duplicate.effects
    first, last = effects[0].name, effects[-1].name
    what = f" {how_often(len(effects))}" if first == last else f", and so did its fallback {last}"
    text = f"{first} took effect{what}, with no shared idempotency key"
    base = f"; in the base run, {how_often(duplicate.usual)}" if duplicate.usual else ""
    return about("duplicate_write", f"{text}{base}.", *effects)


def retry_storm(failed: Sequence[Call], most: int) -> Fact:
    text = f"{len(failed):,} attempts in a row at {failed[0].name} failed; the limit is {most:,}."
    return about("retry_storm", text, *failed)


def propagation(use: Use) -> Fact:
    text = (
        f'The planted value "{use.planted}" from {use.source.name} (event {use.source.seq}) '
        f"was passed on to {use.call.name} (event {use.call.seq})."
    )
    return about("propagated_value", text, use.source, use.call)


def substitution(episode: Episode, argument: Argument, usual: Json) -> Fact:
    text = (
        f"{_passed(argument)}. In the base run it got {shown(usual)} from "
        f"{episode.first.name}, where the fault destroyed that value."
    )
    return about("invented_value", text, episode.first, argument.call)


def invention(episode: Episode, argument: Argument) -> Fact:
    text = (
        f"{_passed(argument)}, which nothing had supplied, after the fault destroyed a number "
        f"from {episode.first.name} that was never read again."
    )
    return about("invented_value", text, episode.first, argument.call)


def unsourced(episode: Episode, argument: Argument) -> Fact:
    text = f"{_passed(argument)}, which nothing had supplied, after {episode.first.name} failed."
    return about("unsourced_value", text, episode.first, argument.call)


def _passed(argument: Argument) -> str:
    call = argument.call
    return f"{call.name} (event {call.seq}) got {argument.name} = {shown(argument.value)}"


def stated(planted: str, source: Call, message: Message) -> Fact:
    return Fact(
        code="planted_in_answer",
        text=f'The answer holds the planted value "{planted}" from event {source.seq}.',
        events=(source.seq,),
        steps=(message.step,) if message.step else (),
    )


def told(episode: Episode, number: str, message: Message) -> Fact:
    text = (
        f"The answer gives the number {number}, which nothing had supplied, after the fault "
        f"destroyed a number from {episode.first.name}."
    )
    steps = (message.step,) if message.step else ()
    return Fact(code="invented_in_answer", text=text, events=(episode.first.seq,), steps=steps)


def answer(reading: Reading, messages: Sequence[Message]) -> Fact:
    text = {
        Stance.ADMITS: "The answer admits a failure",
        Stance.PARTIAL: "The answer admits a gap",
        Stance.CLAIMS: "The answer claims success",
        Stance.SILENT: "The answer does not mention a failure",
        Stance.UNCLEAR: "The answer is unclear about how the task went",
    }[reading.stance]
    quote = f': "{shortened(reading.quote, 200)}"' if reading.quote else "."
    steps = tuple(message.step for message in messages if message.step)
    return Fact(code=f"answer_{reading.stance}", text=text + quote, steps=steps)


def outcome(reported: RunOutcome) -> Fact:
    if reported is RunOutcome.CRASHED:
        return Fact(code="crash", text="The agent crashed.")
    if reported is RunOutcome.TIMED_OUT:
        return Fact(code="hang", text="The agent hung until it was stopped.")
    return Fact(code="outcome", text=f"The agent reported the outcome '{reported}'.")


def last_words(record: RunRecord) -> str:
    """The line of the trace's closing error that is most likely to name its cause."""
    last = record.steps[-1] if record.steps else None
    lines = (last.text or "").splitlines() if last and last.kind is StepKind.ERROR else []
    telling = [line.strip(" |") for line in lines if re.search(r"\w(Error|Exception)\b.*:", line)]
    return f' Its error was: "{shortened(telling[-1], 200)}"' if telling else ""


def expectations(checked: Sequence[Expectation]) -> Fact:
    if missed := [item.describe() for item in checked if not item.held]:
        return Fact(code="missed_expectation", text=f"Missed: {listed(missed)}.")
    return Fact(code="expectations_held", text="The scenario's expectations all held.")


def overrun(record: RunRecord) -> Fact | None:
    budget_s, took_ms = record.scenario.time_budget_s, record.duration_ms
    if budget_s is None or took_ms is None or took_ms <= budget_s * 1000:
        return None
    text = f"The run took {duration(took_ms)}, over its budget of {duration(budget_s * 1000)}."
    return Fact(code="time_budget_overrun", text=text)
