"""The base classes of faults."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from random import Random
from typing import ClassVar, Self

from pydantic import Field

from chaosstudio.data.base_models import Spec
from chaosstudio.domain.events import Access
from chaosstudio.domain.kinds import KINDS, TargetKind
from chaosstudio.domain.reply import Delivery, Failure, Reply


class Stage(IntEnum):
    """The order in which several faults act on one call."""

    REQUEST = 0
    DELAY = 1
    REPLACE = 2
    MUTATE = 3
    CUT = 4


class Fault(Spec):
    """A subclass's docstring and fields are its entry in the API schema and the docs."""

    label: ClassVar[str]
    weight: ClassVar[int]
    stage: ClassVar[Stage]
    kinds: ClassVar[Sequence[TargetKind]] = KINDS
    only_on: ClassVar[str | None] = None
    """A glob for the only calls that it can apply to."""
    recalls: ClassVar[bool] = False
    changes_tools: ClassVar[bool] = False
    """Whether the tool that it hits stays renamed or removed."""
    expires: ClassVar[Access | None] = None
    """What it ends. It then hits every request that carries the same credential or session."""
    invites_a_retry: ClassVar[bool] = True
    """Whether an agent that meets it has reason to think that the same call may work next time."""
    exposure: ClassVar[str] = "{tool} returned false but plausible data at {path}."
    """The finding's text for a change that no agent could notice."""
    needed_when: ClassVar[Mapping[str, tuple[str, Sequence[str]]]] = {}
    """For a form: the fields that apply only while another field has one of some values."""

    type: str

    @property
    def can_be_renewed(self) -> bool:
        """Whether it lets something expire that the agent is known to be able to get again."""
        return self.expires is not None

    @property
    def forwards(self) -> bool:
        """Whether the call still reaches the tool."""
        return self.stage is not Stage.REPLACE

    @property
    def replaces_head(self) -> bool:
        """Whether it changes the HTTP status or content type, which then cannot be sent early."""
        return False

    @property
    def longest_delay_ms(self) -> int:
        return 0

    @property
    def can_be_noticed(self) -> bool:
        """A forecast, for checking a profile. The judge goes by each `Change.noticeable`."""
        return self.stage is not Stage.REQUEST

    @property
    def outage_s(self) -> float:
        """For how long it takes the whole target down."""
        return 0

    @property
    def why_not_for_functions(self) -> str:
        return (
            f"Only the agent's code could feel {self.type}, and a function tool's faults reach "
            "only the model. Aim it at the server that the tool calls, with `intercept: true`."
        )

    def new_name(self, tool: str) -> str | None:
        """Return the name that it leaves a tool with, or None if it removes the tool."""
        return tool

    def naming_one_of(self, harmless_tools: Sequence[str]) -> Self:
        """Return the fault with a tool filled in, if it asks for a call and names none."""
        return self

    @abstractmethod
    def sentence(self, calls: str) -> str:
        """Describe what it does to `calls`, as an order: "answer every call with …"."""

    @abstractmethod
    def apply(self, reply: Reply, rng: Random) -> Reply:
        """The reply with the fault in it. Raises NotApplicable if there is nothing to change."""


class ErrorFault(Fault):
    """A fault that answers with an error in place of the tool."""

    stage = Stage.REPLACE

    delivery: Delivery = Field(Delivery.TRANSPORT, title="Delivered as")

    @property
    def replaces_head(self) -> bool:
        return self.delivery is Delivery.TRANSPORT

    def fail(self, reply: Reply, status: int, message: str, *headers: tuple[str, str]) -> Reply:
        return replace(reply, failure=Failure(status, message, self.delivery, headers))

    def fail_with_retry_after(self, reply: Reply, status: int, message: str, wait_s: int) -> Reply:
        message, header = f"{message}. Retry after {wait_s} s.", ("Retry-After", str(wait_s))
        return replace(reply, failure=Failure(status, message, self.delivery, (header,), wait_s))

    def error_phrase(self, status: int) -> str:
        error = {
            Delivery.TRANSPORT: f"HTTP {status}",
            Delivery.PROTOCOL: f"a protocol error ({status})",
            Delivery.RESULT: f"an error result ({status})",
        }[self.delivery]
        when = "after the tool has run" if self.forwards else "without reaching the tool"
        return f"{error} {when}"


class LostReplyFault(ErrorFault):
    """An error that may also come after the tool has done its work."""

    after_upstream: bool = Field(False, title="Let the tool run first, then lose its reply")

    @property
    def forwards(self) -> bool:
        return self.after_upstream
