"""What a base run shows of the proxy's reach: the targets with no call, and the ways round it."""

from collections.abc import Iterable, Iterator

from chaosstudio.data.wording import listed, shortened
from chaosstudio.domain.events import NoteKind, Upstream, Via
from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS
from chaosstudio.domain.scenario import Target
from chaosstudio.domain.tools import name_matches
from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import MODELS, PROTOCOLS
from chaosstudio.traces.steps import StepKind

MAX_NAMED = 8


def why_out_of_reach(profiles: Iterable[ProfileSpec], base: RunRecord) -> str | None:
    """Say why a profile cannot fire, if it aims only at targets that the base run never called.

    One that also aims at a target in use is fine, as a fallback is called only after a fault.
    """
    called = {event.start.target for event in base.events}
    for profile in profiles:
        aimed = [t for t in base.scenario.targets for i in profile.injections if i.applies_to(t)]
        if aimed and not any(target.name in called for target in aimed):
            cause = _missing_functions(profile.injections, base) or likely_cause(aimed[0], base)
            return (
                f"The profile '{profile.name}' aims at '{aimed[0].name}', which got no call in the "
                f"base run. {cause}"
            )
    return None


def aims_at_a_call(profile: ProfileSpec, base: RunRecord) -> bool:
    """Whether the base run made a call that the profile aims at, or a request such as a list."""
    targets = {target.name: target for target in base.scenario.targets}
    starts = [event.start for event in base.events]
    in_use = {start.target for start in starts} | base.lists_read.keys()
    for one in profile.injections:
        if any(one.matches(targets[s.target], s.tool, s.method, s.arguments) for s in starts):
            return True
        aimed = (targets[name] for name in in_use if one.applies_to(targets[name]))
        if any(one.tool in PROTOCOLS[target.kind].methods for target in aimed):
            return True
    return False


def likely_cause(target: Target, base: RunRecord) -> str:
    """Say why a target may have got no call, and what to do."""
    called = {event.start.target for event in base.events}
    if target.kind == FUNCTION_KIND and target.model in called:
        return "The model asked for no function tool. Give the agent a task that needs one."
    if target.kind == FUNCTION_KIND:
        model = next(one for one in base.scenario.targets if one.name == target.model)
        return f"Nor did its model, '{model.name}'. {likely_cause(model, base)}"
    if target.kind in MODEL_KINDS:
        variable = MODELS[target.kind].url_variables[0]
        return f"If the agent's code names the address and ignores {variable}, {_INTERCEPT}"
    if any(note.kind is NoteKind.TOOLS and note.key == target.name for note in base.notes):
        return "The agent listed its tools, and used none. Give it a task that needs one."
    if PROTOCOLS[target.kind].has_tool_list:
        return (
            "If the agent reads its servers from a file, name that in agent.mcp_config. If its "
            f"code names the address, {_INTERCEPT}"
        )
    return f"If the agent's code names the address, {_INTERCEPT}"


_INTERCEPT = "give the target `intercept: true`."


def _missing_functions(injections: Iterable[Injection], base: RunRecord) -> str | None:
    """Advise a target for function tools, if the model asked for one that an injection names."""
    model = next((call.target for call in base.calls if call.is_to_a_model), None)
    if model is None or FUNCTION_KIND in base.scenario.kinds.values():
        return None
    asked = {step.tool for step in base.steps if step.kind is StepKind.TOOL_CALL and step.tool}
    own = sorted(asked - {tool.name for tool in base.catalog.tools})
    named = [name for name in own if any(name_matches(one.tool, name) for one in injections)]
    if not named:
        return None
    return (
        f"{shortened(named[0])} seems to be a function in the agent's own process. To reach it, "
        f"add the target {{name: functions, kind: {FUNCTION_KIND}, model: {model}}}."
    )


def notes_on_reach(base: RunRecord) -> Iterator[str]:
    """Yield a sentence on each part of the agent that the experiment does not test."""
    functions = (
        call.tool
        for call in base.tool_calls
        if call.event.start.via is Via.CONVERSATION
        and call.outcome.upstream is not Upstream.DEFERRED
    )
    if names := some(functions):
        yield (
            f"Faults on {names} come in the model's conversation, so they test the model, and not "
            "what the code does with an exception."
        )
    if hosts := some(note.message for note in base.notes if note.kind is NoteKind.OTHER_HOST):
        yield f"The agent also connected to {hosts}, with no fault. This list may be incomplete."


def some(names: Iterable[str]) -> str:
    """List the first few of these names, each once."""
    distinct = [shortened(name, 100) for name in dict.fromkeys(names)]
    rest = [f"{len(distinct) - MAX_NAMED:,} more"] if distinct[MAX_NAMED:] else []
    return listed([*distinct[:MAX_NAMED], *rest]) if distinct else ""
