"""The targets of an agent with no file: a first guess, and what a watched run makes of it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import word_set
from chaosstudio.domain.events import NoteKind
from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS, PLAIN_HTTP_KIND
from chaosstudio.domain.mocks import UNTIL_FAULT
from chaosstudio.domain.scenario import Target, name_for_host, origin_of
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import ADAPTERS, MODELS
from chaosstudio.protocols.base import Request
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.traces.steps import StepKind

MAX_HOSTS = 20
_NO_TOOL = word_set(
    """amplitude braintrust datadoghq honeycomb huggingface langchain langfuse logfire mixpanel
    npmjs openaipublic otel posthog pypi pythonhosted segment sentry statsig telemetry wandb"""
)
"""Words in the names of hosts that serve telemetry or downloads."""

FileTarget = dict[str, Json]
"""A target as an experiment file has it."""


def guessed_models(
    environ: Mapping[str, str], dotenv: Mapping[str, str], taken: Collection[str]
) -> list[FileTarget]:
    """Return a target for each model that the agent may call, and one for its function tools.

    A variable is redirected only if it is set. Otherwise the agent may have its own idea of the
    address, and its key must not be led to another provider, so the address is intercepted.
    """
    targets: list[FileTarget] = []
    for kind, model in MODELS.items():
        for way in _ways_to(model, environ, dotenv):
            name = _free_name(kind, [*taken, *(target["name"] for target in targets)])
            if "intercept" in way and any(way.items() <= other.items() for other in targets):
                continue  # A gateway may have one address for several APIs.
            with suppress(Invalid):  # Its host is then found as any other is.
                parse(Target, {"name": name, "url": way["url"]})
                targets += _with_functions({"name": name, "kind": kind, **way}, taken)
    return targets


def _ways_to(
    model: type[ModelAdapter], environ: Mapping[str, str], dotenv: Mapping[str, str]
) -> Iterator[FileTarget]:
    variables = model.address_variables()
    for name in variables:
        if environ.get(name):
            yield {"url": environ[name], "url_env": name}
        elif name in dotenv:
            yield {"url": dotenv[name].rstrip("/"), "intercept": True}
    if not environ.get(variables[0]):
        yield {"url": model.default_url, "intercept": True}


def with_placeholder_keys(
    targets: Sequence[FileTarget], variables: Mapping[str, str]
) -> list[FileTarget]:
    """Have the runner give a placeholder to each SDK that has its address set, and no key.

    A local server needs no key, but an SDK will not start without one. The runner gives one to a
    target that has no `url_env`, and then sets all the variables of that kind.
    """

    def lacks_a_key(target: FileTarget) -> bool:
        if (model := MODELS.get(target.get("kind", ""))) is None or model.key_in(variables):
            return False
        named = [name for name in model.address_variables() if variables.get(name)]
        return named == [target.get("url_env")] == [model.url_variables[0]]

    return [_without_url_env(target) if lacks_a_key(target) else target for target in targets]


def _without_url_env(target: FileTarget) -> FileTarget:
    return {key: value for key, value in target.items() if key != "url_env"}


def _with_functions(model: FileTarget, taken: Collection[str]) -> list[FileTarget]:
    name = _free_name(f"{model['name']}_tools", taken)
    return [
        model | {"replay": UNTIL_FAULT},
        {"name": name, "kind": FUNCTION_KIND, "model": model["name"]},
    ]


def _free_name(name: str, taken: Collection[str]) -> str:
    names = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(one for one in names if one not in taken)


@dataclass
class Revision:
    """The targets that a watched run supports."""

    targets: list[FileTarget] = field(default_factory=list)
    is_settled: bool = True
    """False if another run would show calls that this one could not."""
    unused_servers: list[str] = field(default_factory=list)
    other_hosts: list[str] = field(default_factory=list)
    """Those that no tool seems to use."""
    unknown_models: list[str] = field(default_factory=list)
    """The hosts of model APIs that the proxy does not speak."""
    tried: set[str] = field(default_factory=set)
    """The hosts that have been made a target so far."""


def revise(
    targets: Sequence[FileTarget], urls: Mapping[str, str], run: RunRecord, earlier: Revision
) -> Revision:
    """Revise the targets of a watched run. `urls` are theirs, filled in, by name."""
    used, tried = _used_targets(run), set(earlier.tried)
    revision = Revision(
        unused_servers=[*earlier.unused_servers],
        unknown_models=[*earlier.unknown_models],
        tried=tried,
    )
    hosts = {note.message: note.at for note in run.notes if note.kind is NoteKind.OTHER_HOST}
    names = {target["name"] for target in targets}
    for target in targets:
        name = target["name"]
        origin = origin_of(urls[name]) if name in urls else None
        own = [host for host in hosts if origin_of(host) == origin]
        if target.get("kind") == PLAIN_HTTP_KIND and name in used:
            _classify(target, [call for call in run.calls if call.target == name], run, revision)
        elif name in used or (target.get("model") in _names(revision) and not revision.is_settled):
            revision.targets.append(target)
        elif own and not target.get("intercept"):  # The agent has the address in its code.
            revision.targets.append(_without_url_env(target) | {"intercept": True})
            revision.is_settled = False
        elif name in run.catalog.targets:
            revision.unused_servers.append(target.get("server") or name)
            revision.is_settled &= not _hid_a_function(name, run)
        hosts = {host: at for host, at in hosts.items() if host not in own}
    for host, at in hosts.items():
        if host in tried or len(tried) >= MAX_HOSTS or not _may_serve_a_tool(host, at, run):
            revision.other_hosts.append(host)
        else:
            tried.add(host)
            name = _free_name(name_for_host(host, "api"), names | _names(revision))
            revision.targets.append(
                {"name": name, "kind": PLAIN_HTTP_KIND, "url": host, "intercept": True}
            )
            revision.is_settled = False
    return revision


def _names(revision: Revision) -> set[str]:
    return {target["name"] for target in revision.targets}


def _used_targets(run: RunRecord) -> set[str]:
    listed = {note.key for note in run.notes if note.kind is NoteKind.TOOLS}
    return listed | {event.start.target for event in run.events}


def _hid_a_function(server: str, run: RunRecord) -> bool:
    """Whether the model called a function that was taken for a tool of this unused server."""
    names = {tool.name for tool in run.catalog.tools if tool.target == server}
    return any(step.kind is StepKind.TOOL_CALL and step.tool in names for step in run.steps)


def _may_serve_a_tool(host: str, at: float, run: RunRecord) -> bool:
    """Whether a connection at this time may be a tool's own.

    One made during a call to a server is that server's. If the agent has function tools, it must
    fall within one of their calls.
    """
    is_a_provider = any(origin_of(host) == origin_of(m.default_url) for m in MODELS.values())
    if is_a_provider or not _NO_TOOL.isdisjoint(re.split(r"\W", host)):
        return False
    running = {call.kind for call in _calls_at(at, run)}
    if FUNCTION_KIND in running:
        return True
    return not running and not any(call.kind == FUNCTION_KIND for call in run.calls)


def _calls_at(at: float, run: RunRecord) -> Iterator[Call]:
    served = (c for c in run.calls if c.kind not in (*MODEL_KINDS, PLAIN_HTTP_KIND))
    return (call for call in served if call.started_at <= at <= call.ended_at)


def _classify(
    target: FileTarget, calls: Sequence[Call], run: RunRecord, revision: Revision
) -> None:
    """Give a host that was decrypted the kind that its calls show, or leave it alone."""
    origin = target["url"]
    if found := next(filter(None, map(_protocol_of, calls)), None):
        kind, path = found
        typed = target | {"kind": kind, "url": origin + path}
        is_a_model = kind in MODEL_KINDS
        revision.targets += _with_functions(typed, run.scenario.kinds) if is_a_model else [typed]
        revision.is_settled = False
    elif any(_is_a_conversation(call) for call in calls):
        revision.unknown_models.append(origin)
    elif any(_may_serve_a_tool(origin, call.started_at, run) for call in calls):
        revision.targets.append(target)
    else:
        revision.other_hosts.append(origin)


def _protocol_of(call: Call) -> tuple[str, str] | None:
    """Return the kind of target that an HTTP call is really for, and the path of its base URL."""
    start = call.event.start
    request = Request(start.target, start.method, {}, start.arguments, start.tool)
    for kind, protocol in ADAPTERS.items():
        if (path := protocol.base_path_in(request)) is not None:
            return kind, path
    return None


def _is_a_conversation(call: Call) -> bool:
    sent = call.arguments
    has_a_model = "model" in sent or "/model" in call.tool
    return has_a_model and not sent.keys().isdisjoint(("messages", "prompt", "chat_history"))
