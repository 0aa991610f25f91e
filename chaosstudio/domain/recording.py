"""The known replies of one target, from which the proxy mocks or replays it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Self

from chaosstudio.credentials.forms import MASKED
from chaosstudio.credentials.search import credential_fields
from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json, canonical, dump_json, json_or_absent, value_at
from chaosstudio.domain.events import Body, Event, Upstream
from chaosstudio.domain.identity import CallIdentity
from chaosstudio.domain.mocks import MOCKABLE_KINDS, MockReply
from chaosstudio.domain.scenario import ScenarioSpec, Target, TargetKind, ToolFacts
from chaosstudio.domain.tools import Catalog, Tool, declared_facts, mocked_tools, tool_name

_ANSWERED = (Upstream.OK, Upstream.TOOL_ERROR, Upstream.ERROR)


class RecordedReply(Record):
    status: int
    text: str
    """An HTTP body, or a JSON-RPC message without its id."""


class Recording(Record):
    target: str
    kind: TargetKind = "mcp"
    tools: tuple[Tool, ...] = ()
    replies: dict[str, tuple[RecordedReply, ...]] = {}
    """The replies by `key_of`. They are given in order, and the last repeats."""
    written: tuple[MockReply, ...] = ()
    """The scenario's mock replies, for the calls that have no recorded one."""
    facts: dict[str, ToolFacts] = {}
    """The scenario's tool facts that decide whether two calls are the same."""

    @classmethod
    def of(
        cls, target: Target, events: Sequence[Event], catalog: Catalog, scenario: ScenarioSpec
    ) -> Self:
        if target.kind not in MOCKABLE_KINDS:
            raise ValueError(
                f"Only an mcp or http target can be replayed, and '{target.name}' is {target.kind}."
            )
        listed = tuple(tool for tool in catalog.tools if tool.target == target.name)
        tools = Catalog(tools=listed).with_unknown(mocked_tools(target)).tools
        facts = {
            pattern: facts
            for pattern, facts in scenario.tools.items()
            if facts.identity is not None or facts.idempotency_key
        }
        mock = cls.of_mock(target).model_copy(update={"tools": tools, "facts": facts})
        return mock._with_replies_in(events)

    @classmethod
    def of_mock(cls, target: Target) -> Self:
        tools = tuple(mocked_tools(target))
        return cls(target=target.name, kind=target.kind, tools=tools, written=target.replies)

    def _with_replies_in(self, events: Iterable[Event]) -> Self:
        found, called = defaultdict[str, list[RecordedReply]](list), dict[str, None]()
        for event in events:
            start = event.start
            if start.target == self.target and (reply := _true_reply(event, self.kind)):
                found[self.key_of(start.method, start.tool, start.arguments)].append(reply)
                if self.kind == "mcp" and event.outcome and event.outcome.upstream is Upstream.OK:
                    called[start.tool] = None
        replies = {key: _without_repeats(given) for key, given in found.items()}
        unlisted = (Tool(target=self.target, name=name) for name in called)
        tools = Catalog(tools=self.tools).with_unknown(unlisted).tools
        return self.model_copy(update={"replies": replies, "tools": tools})

    def key_of(self, method: str, tool: str, arguments: Json) -> str:
        """A key that is equal for calls that the judge treats as the same call."""
        name = tool_name(self.kind, method, tool)
        facts = ToolFacts.model_validate(declared_facts(self.facts, self.target, name))
        same = canonical([name, CallIdentity.of(arguments, facts).identity])
        return hashlib.sha256(same.encode()).hexdigest()[:32]

    @property
    def size(self) -> int:
        return sum(len(reply.text) for replies in self.replies.values() for reply in replies)


def replays_of(
    scenario: ScenarioSpec, events: Sequence[Event], catalog: Catalog
) -> dict[str, Recording]:
    """A recording of each target that has `replay`, from the events of a base run."""
    replayed = (target for target in scenario.targets if target.replay)
    return {target.name: Recording.of(target, events, catalog, scenario) for target in replayed}


def _true_reply(event: Event, kind: TargetKind) -> RecordedReply | None:
    outcome = event.outcome
    if outcome is None or outcome.stand_in or outcome.upstream not in _ANSWERED:
        return None
    body = outcome.upstream_response
    if body is None or not _is_whole(body) or any(one.is_in_request for one in event.applied):
        return None
    if kind == "http":  # A redirect is nothing without its headers, which are not kept.
        is_redirect = body.status // 100 == 3
        return None if is_redirect else RecordedReply(status=body.status, text=body.text)
    message = json_or_absent(body.text)
    has_result = isinstance(value_at(message, ("result", "content")), list)
    has_error = isinstance(value_at(message, ("error",)), dict) and message.get("id") is not None
    if not has_result and not has_error:
        return None
    return RecordedReply(status=body.status, text=dump_json({**message, "id": None}))


def _is_whole(body: Body) -> bool:
    """Whether a body can be replayed: not clipped, binary or redacted, except for a token."""
    if body.sha256:
        return False
    if MASKED.search(body.text):
        issued = credential_fields(json_or_absent(body.text))
        return any(MASKED.search(value) for _, value in issued)
    return len(body.text.encode(errors="replace")) == body.size


def _without_repeats(replies: list[RecordedReply]) -> tuple[RecordedReply, ...]:
    while replies[1:2] and replies[-1] == replies[-2]:
        replies.pop()
    return tuple(replies)
