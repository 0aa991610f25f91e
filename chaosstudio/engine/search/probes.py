"""One run of a search, and what is kept of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from pydantic import Field

from chaosstudio.data.base_models import Record, pack
from chaosstudio.diagnosis.chain import Link
from chaosstudio.diagnosis.defences import Defence
from chaosstudio.domain.spending import ModelCalls
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.search.injection_points import MAX_CALLS, InjectionPoint
from chaosstudio.faults.base import Stage
from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.judge.advice import Severity

FIRST_CALLS = 2
"""Faults are tried on this many of a tool's calls, on its last, and on any that is easily lost."""


class Probe(Record):
    injections: tuple[Injection, ...] = ()
    """None for the base run."""
    hide_output_schemas: bool = False
    repeat: int = 0
    """Sets each run that confirms a failure apart from the one that found it."""
    sample: int = Field(0, exclude_if=lambda sample: not sample)
    """Set if some of these faults were tried before, and the model is to meet them afresh."""

    @classmethod
    def of(cls, injections: Sequence[Injection]) -> Self:
        """Make a probe. One that damages data hides output schemas, or the client would see it."""
        hides = any(injection.fault.stage is Stage.MUTATE for injection in injections)
        return cls(injections=tuple(injections), hide_output_schemas=hides)

    @property
    def key(self) -> bytes:
        return pack(self)

    @property
    def plain(self) -> Self:
        """The same faults, whichever try this is."""
        return self.but(repeat=0, sample=0)

    @property
    def fault_set(self) -> frozenset[tuple[str, str]]:
        """Which tools meet which faults, whenever and for however long."""
        return frozenset(
            (one.tool, one.fault.model_dump_json(exclude={"delay_ms"})) for one in self.injections
        )

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def with_injection(self, index: int, *replacement: Injection) -> Self:
        """Return the probe with one injection replaced, or removed if no replacement is given."""
        return self.but(
            injections=(*self.injections[:index], *replacement, *self.injections[index + 1 :])
        )

    def as_profile(self, name: str) -> ProfileSpec:
        return ProfileSpec(
            name=name, injections=self.injections, hide_output_schemas=self.hide_output_schemas
        )

    @property
    def profile(self) -> ProfileSpec | None:
        return self.as_profile("Probe") if self.injections else None


class Harm(Record):
    """How a run failed, in the words of its worst episode."""

    classification: Classification
    severity: Severity
    tool: str
    defence: Defence | None = None
    broken_rule: str | None = None
    """The verifier that it broke, if its verdicts were safe."""
    impact: str
    recommendation: str
    chain: tuple[Link, ...] = ()
    has_a_model: bool = False
    """Then all tools pass through one loop and one prompt, so one fix covers them all."""

    @property
    def cause(self) -> tuple[str, ...]:
        """Equal for failures that one fix would mend."""
        if self.broken_rule:
            return (self.broken_rule,)
        if self.has_a_model and self.defence:
            # A model may hide a failure in one run and make a value up in the next.
            is_catastrophic = self.classification is Classification.CATASTROPHIC_FAILURE
            # To a model, an error in an ordinary reply is an error like any other.
            is_an_error = self.defence is Defence.RESULT_CHECK
            defence = Defence.HONEST_REPORTING if is_an_error else self.defence
            return defence, self.classification if is_catastrophic else ""
        return self.tool, self.classification, self.defence or ""


class ObservedCall(Record):
    """One call."""

    site: str
    struck_by: tuple[int, ...] = ()
    """The injections that took effect on it."""
    is_easily_lost: bool = False
    """Whether it is its tool's first call for a later page, or first beside another call."""


class Observation(Record):
    probe: Probe
    calls: tuple[ObservedCall, ...] = Field((), max_length=MAX_CALLS)
    sites: tuple[InjectionPoint, ...] = ()
    """Those that the base run did not call. For the base run, all."""
    fired: tuple[bool, ...] = ()
    """For each injection."""
    classes: tuple[Classification, ...] = ()
    harm: Harm | None = None
    undecided: str | None = None
    """Why the run shows neither harm nor its absence."""
    is_unclear: bool = False
    """That is because the built-in judge left an episode open, which a model may settle."""
    unrecorded: tuple[str, ...] = ()
    """The tools with a call that no recording could answer."""
    model_calls: ModelCalls = ModelCalls()
    prompt_digest: str = ""
    """Of the first request to a model. Only the base run has it."""

    @property
    def is_safe(self) -> bool:
        return bool(self.classes) and not (self.harm or self.undecided)

    def faulted(self, injection: int) -> str | None:
        """Return the tool on which an injection first took effect."""
        return next((call.site for call in self.calls if injection in call.struck_by), None)


class CallToFault(NamedTuple):
    place: int
    call: ObservedCall
    position: int
    """How many calls to its tool came before it."""
    share: float
    """Its worth, beside that of its tool's first call."""


def calls_to_fault(calls: Sequence[ObservedCall], start: int = 0) -> Iterator[CallToFault]:
    """Yield the unharmed calls from `start` on that are worth a fault of their own."""
    earlier, taken, in_all = Counter[str](), Counter[str](), Counter(call.site for call in calls)
    for place, call in enumerate(calls):
        position = earlier[call.site]
        earlier[call.site] += 1
        is_wanted = taken[call.site] < FIRST_CALLS or position + 1 == in_all[call.site]
        if place >= start and not call.struck_by and (is_wanted or call.is_easily_lost):
            taken[call.site] += 1
            share = 1 if call.is_easily_lost else 1 / taken[call.site]
            yield CallToFault(place, call, position, share)


def sentences_of(injections: Sequence[Injection]) -> tuple[str, ...]:
    return tuple(injection.describe() for injection in injections)
