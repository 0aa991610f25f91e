"""Confirming a failure, and cutting its profile down to what it takes."""

from collections.abc import Callable, Generator
from typing import Literal

from chaosstudio.data.base_models import Record, parse
from chaosstudio.data.wording import counted, duration
from chaosstudio.engine.search.moves import trigger_for
from chaosstudio.engine.search.probes import Harm, Observation, Probe
from chaosstudio.faults.profile import Injection
from chaosstudio.faults.triggers import AfterNCalls, Always
from chaosstudio.faults.types.latency import Latency

PRECISION, MARGIN = 0.1, 1.5
"""A delay's breaking point is found to a tenth. The profile stays well past it, to be reliable."""
MAX_REPEATS, ENOUGH_FAILURES = 10, 3
"""A failure that comes in 3 runs of 10 stays unconfirmed in 1 search of 35."""

Steps = Generator[Probe, Observation, None]


class BreakingPoint(Record):
    injection: int
    field: Literal["delay_ms", "times"]
    holds_at: int
    breaks_at: int

    def __str__(self) -> str:
        if self.field == "times":
            return f"It copes with {counted(self.holds_at, 'failure')} in a row, and not one more."
        holds = f"copes with a delay of {duration(self.holds_at)}, and " if self.holds_at else ""
        return f"It {holds}breaks at {duration(self.breaks_at)}."


class Shrinker:
    """Reduces one failure, from the run that found it to the smallest that still shows it."""

    def __init__(self, found: Observation, harm: Harm, run: int) -> None:
        self.found, self.found_in_run = found, run
        self.seen, self.harm = found, harm
        self.proof: tuple[Observation, Harm] | None = None
        """The smallest probe whose repeat failed in the same way."""
        self.breaking_points: list[BreakingPoint] = []
        self.is_minimal = False
        """True once the proof's injections, counts and delays have all been cut down."""
        self.is_flaky = False
        """True if the failure was repeated, and no repeat failed in the same way."""

    def explains(self, other: Observation, harm: Harm) -> bool:
        """Whether another run's harm is this failure: the same cause, words or faults."""
        if harm.cause in (self.harm.cause, self.found.harm and self.found.harm.cause):
            return True
        is_alike = (harm.tool, harm.classification) == (self.harm.tool, self.harm.classification)
        is_contained = self.seen.probe.fault_set <= other.probe.fault_set
        return is_alike and (is_contained or harm.impact == self.harm.impact)

    def steps(self) -> Steps:
        """Yield each probe that shrinking needs. The caller sends back what it showed."""
        is_steady = False
        for probe in self._candidates():
            is_steady = yield from self._repeat(probe)
            if self.proof:
                break
        if not is_steady:  # One safe run would not show that a smaller profile is safe.
            self.is_flaky = self.proof is None
            strikes = sum(bool(call.struck_by) for call in self.seen.calls)
            self.is_minimal = not self.is_flaky and len(self.seen.fired) == strikes == 1
            return
        yield from self._remove_injections()
        yield from self._confirm()
        if self.seen.probe.hide_output_schemas:
            yield from self._try(self.seen.probe.but(hide_output_schemas=False))
        are_lowest = True
        for index in range(len(self.seen.fired)):
            are_lowest &= yield from self._lower_count(index)
            yield from self._lower_delay(index)
        yield from self._confirm()
        self.is_minimal = are_lowest and self.proof is not None and self.proof[0] is self.seen

    def is_shown_by(self, again: Observation) -> bool:
        """Whether a repeat failed in the same way."""
        harm = again.harm
        return harm is not None and (
            harm.classification is self.harm.classification or harm.cause == self.harm.cause
        )

    def _candidates(self) -> list[Probe]:
        """Return the probes to repeat. Where a repeat is paid for, the likely part goes first."""
        whole, suspects = self.seen.probe.plain, self._suspects()
        return [suspects, whole] if suspects and self.harm.has_a_model else [whole]

    def _suspects(self) -> Probe | None:
        """Return the injections on the tool that failed, if there are others too."""
        probe, places = self.seen.probe.plain, range(len(self.seen.fired))
        suspects = [probe.injections[n] for n in places if self.seen.faulted(n) == self.harm.tool]
        if not 0 < len(suspects) < len(places):
            return None
        return (
            Probe.of(suspects) if probe.hide_output_schemas else Probe(injections=tuple(suspects))
        )

    def _repeat(self, probe: Probe) -> Generator[Probe, Observation, bool]:
        """Repeat a probe until it is known how often it fails. Returns whether it always did."""
        failures = 0
        for number in range(1, MAX_REPEATS + 1):
            again = yield probe.but(repeat=number)
            if again.harm and self.is_shown_by(again):
                failures += 1
                if self.proof is None:
                    self.seen = again.model_copy(update={"probe": probe})
                    self.harm = again.harm
                    self.proof = self.seen, self.harm
            is_steady = failures == number
            if failures == ENOUGH_FAILURES or (is_steady and not self.harm.has_a_model):
                return is_steady
            if not (failures or any(again.fired)):
                break
        return False

    def _confirm(self) -> Steps:
        if self.is_shown_by((yield self.seen.probe.but(repeat=1))):
            self.proof = self.seen, self.harm

    def _try(self, probe: Probe, *, any_harm: bool = False) -> Generator[Probe, Observation, bool]:
        seen = yield probe
        if not seen.harm or not (any_harm or seen.harm.cause == self.harm.cause):
            return False
        if not (any_harm or all(seen.fired)):
            return False
        self.seen, self.harm = seen, seen.harm
        return True

    def _remove_injections(self) -> Steps:
        if suspects := self._suspects():
            yield from self._try(suspects, any_harm=True)
        index = 0
        while 1 < len(self.seen.fired) > index:
            is_spare = yield from self._try(self.seen.probe.with_injection(index), any_harm=True)
            index = 0 if is_spare else index + 1

    def _lower_count(self, index: int) -> Generator[Probe, Observation, bool]:
        """Find how often an injection must fire. Returns False if the runs did not settle that."""
        probe = self.seen.probe
        injection = probe.injections[index]
        trigger = injection.trigger
        if not isinstance(trigger, Always | AfterNCalls):
            return True
        earlier = trigger.n if isinstance(trigger, AfterNCalls) else 0

        def lasting(times: int) -> Probe:
            fields = {**vars(injection), "trigger": trigger_for(earlier, times)}
            return probe.with_injection(index, parse(Injection, fields))

        faulted = sum(index in call.struck_by for call in self.seen.calls)
        if (yield from self._try(lasting(1))):
            return True
        if faulted < 2:
            return False
        # An agent that gave up met every failure that it could, so the limit is near that count.
        if (yield from self._try(lasting(faulted - 1))):
            holds, breaks = yield from self._bisect(lasting, 1, faulted - 1, 0)
        elif (yield from self._try(lasting(faulted))):
            holds, breaks = faulted - 1, faulted
        else:
            return False
        self._note(index, "times", holds, breaks)
        return True

    def _lower_delay(self, index: int) -> Steps:
        probe = self.seen.probe
        injection = probe.injections[index]
        if not isinstance(fault := injection.fault, Latency):
            return

        def delayed(delay_ms: int) -> Probe:
            slower = fault.model_copy(update={"delay_ms": delay_ms})
            return probe.with_injection(index, injection.model_copy(update={"fault": slower}))

        at_first = self.seen, self.harm
        holds, breaks = yield from self._bisect(delayed, 0, fault.delay_ms, PRECISION)
        self._note(index, "delay_ms", holds, breaks)
        self.seen, self.harm = at_first
        yield from self._try(delayed(min(round(breaks * MARGIN), fault.delay_ms)))

    def _bisect(
        self, probe_at: Callable[[int], Probe], holds: int, breaks: int, precision: float
    ) -> Generator[Probe, Observation, tuple[int, int]]:
        while breaks - holds > max(breaks * precision, 1):
            middle = (holds + breaks) // 2
            if (yield from self._try(probe_at(middle))):
                breaks = middle
            else:
                holds = middle
        return holds, breaks

    def _note(
        self, index: int, field: Literal["delay_ms", "times"], holds: int, breaks: int
    ) -> None:
        point = BreakingPoint(injection=index, field=field, holds_at=holds, breaks_at=breaks)
        self.breaking_points.append(point)
