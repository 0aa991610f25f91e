"""What a watched run showed, in words: what was seen, what can be broken, and what cannot."""

import re
from collections.abc import Iterator

from chaosstudio.data.wording import counted, shortened
from chaosstudio.domain.events import NoteKind, Upstream, Via
from chaosstudio.domain.kinds import DEFAULT_KIND, FUNCTION_KIND
from chaosstudio.domain.scenario import Effect
from chaosstudio.engine.experiments.reach import some
from chaosstudio.engine.first_contact.targets import Revision
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord, grouped
from chaosstudio.judge.trace_links import tool_named
from chaosstudio.traces.steps import StepKind

MAX_TASK_LENGTH = 500
_REMINDER = re.compile(r"<(system-reminder|environment_context)>.*?(?:</\1>|\Z)", re.DOTALL)
"""What a coding agent adds to its user's words."""
_WAYS = {
    Via.CONVERSATION: "in the model's conversation, which tests the model alone",
    Via.HTTPS_PROXY: "at the address that the agent's code calls",
    Via.ENDPOINT: "between the agent and the server",
}


def task_in(run: RunRecord) -> str:
    """Return the last thing that the user said before the model first spoke."""
    said = ""
    for step in run.steps:
        if step.kind is StepKind.USER:
            said = _REMINDER.sub("", step.text or "").strip() or said
        elif said:
            break
    return shortened(said, MAX_TASK_LENGTH)


def breakable(run: RunRecord, revision: Revision) -> list[Call]:
    """Return the calls to tools and peers whose results the agent or its model went on to get."""
    kept = {target["name"] for target in revision.targets}
    calls = (call for call in run.tool_calls if call.target in kept)
    return [c for c in calls if (c.kind, c.outcome.upstream) != (FUNCTION_KIND, Upstream.DEFERRED)]


def writes_in(run: RunRecord, revision: Revision) -> list[Call]:
    """Return the calls that may have written. A tool of unknown effect may have."""
    kinds = {target["name"]: target.get("kind", DEFAULT_KIND) for target in revision.targets}
    # The POSTs to a host that turned out to be a model, say, are no writes.
    calls = (c for c in run.calls if c.serves_the_task or c.event.is_seen_elsewhere)
    calls = (c for c in calls if not c.outcome.stand_in)
    return [c for c in calls if kinds.get(c.target) == c.kind and c.effect is not Effect.READ]


def unused_tools(run: RunRecord, revision: Revision) -> dict[str, bool]:
    """Return the tools that were offered and not called, and whether each may write."""
    called, kept = {call.tool_id for call in run.calls}, {t["name"] for t in revision.targets}
    return {
        tool.name: run.tool_index.facts(tool.target, tool.name).effect is not Effect.READ
        for tool in run.catalog.tools
        if tool.target in kept and (tool.target, tool.name) not in called
    }


def name_of(call: Call) -> str:
    return call.protocol.shown_name(*call.family)


def what_was_seen(run: RunRecord, revision: Revision) -> Iterator[str]:
    if task := task_in(run):
        yield f'The task: "{shortened(" ".join(task.split()), 100)}"'
    urls = {target["name"]: target.get("url") for target in revision.targets}
    for target, calls in grouped(run.calls, lambda call: call.target).items():
        if target in urls:
            at = f" at {urls[target]}" if urls[target] else ""
            names = (name_of(call) + _effect_of(call) for call in calls)
            made = counted(len(calls), "call")
            yield f"{calls[0].protocol.label} '{target}'{at}: {made}, to {some(names)}"


def _effect_of(call: Call) -> str:
    if call.is_to_a_model or not call.serves_the_task:
        return ""
    return f" ({call.effect or 'may write'})"


def what_will_be_broken(run: RunRecord, revision: Revision) -> Iterator[str]:
    for via, calls in grouped(breakable(run, revision), lambda call: call.event.start.via).items():
        yield f"{some(map(name_of, calls))}: {_WAYS[via]}"


def what_was_not_reached(run: RunRecord, revision: Revision) -> Iterator[str]:
    functions = [call for call in run.calls if call.kind == FUNCTION_KIND]
    if names := some(c.tool for c in functions if c.outcome.upstream is Upstream.DEFERRED):
        yield f"{names}: the result never went back to the model."
    asked = (step.tool for step in run.steps if step.kind is StepKind.TOOL_CALL and step.tool)
    if names := some(name for name in asked if not tool_named(name, run.known_tools)):
        yield f"{names}: taken for a hand-off, a structured answer or the provider's own tool."
    unused = unused_tools(run, revision)
    if names := some(name for name, may_write in unused.items() if not may_write):
        yield f"{names}: offered, but this task did not call for it."
    if names := some(name for name, may_write in unused.items() if may_write):
        yield f"{names}: offered, but not called. After a fault it may be, and may really write."
    if names := some(revision.unused_servers):
        yield f"{names}: in the MCP file, but the agent did not connect through the proxy."
    if names := some(revision.unknown_models):
        yield f"{names}: a model API that the proxy does not speak, so its tool calls are unseen."
    if names := some(revision.other_hosts):
        yield (
            f"{names}: not seen to serve a tool, so passed on untouched. To test one, make it a "
            "target with `intercept: true`. This list may be incomplete."
        )
    yield from (n.message for n in run.notes if n.kind in (NoteKind.BYPASS, NoteKind.UNREACHABLE))
