"""What a run knows of one target beforehand: above all, the replies to mock or replay it with."""

from typing import Self

from chaosstudio.data.base_models import Record
from chaosstudio.domain.events import TurnKey
from chaosstudio.domain.kinds import DEFAULT_KIND, TargetKind
from chaosstudio.domain.mocks import MockReply
from chaosstudio.domain.rewording import RecordedRead
from chaosstudio.domain.scenario import Target, ToolFacts
from chaosstudio.domain.tools import Tool, mocked_tools


class RecordedReply(Record):
    status: int
    text: str
    """An HTTP body, or a JSON-RPC message without its id."""


class RecordedTurn(Record):
    """A model's reply."""

    request: TurnKey
    text: str
    took_ms: float
    """Without the time in which it overlapped an earlier turn."""


class Recording(Record):
    target: str
    kind: TargetKind = DEFAULT_KIND
    tools: tuple[Tool, ...] = ()
    replies: dict[str, tuple[RecordedReply, ...]] = {}
    """The replies by `replay_key`. They are given in order, and the last repeats."""
    reads: tuple[RecordedRead, ...] = ()
    """The calls in `replies` that only read, whose replies also answer a rewording."""
    written: tuple[MockReply, ...] = ()
    """The scenario's mock replies, for the calls that have no recorded one."""
    facts: dict[str, ToolFacts] = {}
    """The scenario's tool facts that decide whether two calls are the same."""
    spared: tuple[str, ...] = ()
    """For function tools, which are never replayed: those that faults must leave alone."""
    turns: dict[str, tuple[RecordedTurn, ...]] = {}
    """For a model: its replies by their request's key. Each is given once, in order."""
    after_faults: bool = False
    """Whether turns are also replayed once a fault has taken effect, as in a search."""

    @classmethod
    def of_mock(cls, target: Target) -> Self:
        tools = tuple(mocked_tools(target))
        return cls(target=target.name, kind=target.kind, tools=tools, written=target.replies)

    def may_renew(self, *, in_the_reply: bool) -> bool:
        """Whether a turn may answer a request with new ids, and have them put in its reply.

        A provider that holds the history has the old ids in it, and would show the model those.
        """
        requests = (turn.request for own in self.turns.values() for turn in own)
        return not any(
            one.continues or (in_the_reply and one.refers_to_replies) for one in requests
        )

    @property
    def size(self) -> int:
        replies = (len(reply.text) for own in self.replies.values() for reply in own)
        return sum(replies) + sum(len(turn.text) for own in self.turns.values() for turn in own)
