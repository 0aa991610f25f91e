"""The `incidents` preset: failures that people often report, each aimed at a call of the base run.

To add one, write a function that picks the call and gives the injection, and list it in INCIDENTS.
"""

import glob
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from chaosstudio.data.jsondata import dump_json, nodes
from chaosstudio.data.wording import listed
from chaosstudio.domain.document import Document
from chaosstudio.domain.events import Access, Event
from chaosstudio.domain.kinds import PEER_KINDS, TOOL_KINDS
from chaosstudio.domain.reply import Delivery, NotApplicable, Reply
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.tools import Catalog
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.corruption import Mode
from chaosstudio.faults.presets import BaselineCall, BaselineCalls
from chaosstudio.faults.presets.call_patterns import later_pages, parallel_calls
from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.faults.triggers import AfterNCalls, Always, FirstCallOnly, Trigger, TriggerContext
from chaosstudio.faults.types.credential_expiry import CredentialExpiry
from chaosstudio.faults.types.http_error import HttpError
from chaosstudio.faults.types.instruction_in_result import InstructionInResult
from chaosstudio.faults.types.output_limit import OutputLimit
from chaosstudio.faults.types.payload_corruption import PayloadCorruption
from chaosstudio.faults.types.session_expiry import SessionExpiry
from chaosstudio.faults.types.soft_error import SoftError
from chaosstudio.faults.types.tool_list_change import ToolListChange
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.tool_index import ToolIndex

MAX_READS = 20
"""How many are searched for a needed number. Each is held against the whole base run."""


@dataclass(frozen=True)
class BaseRun:
    """What an incident is fitted to."""

    calls: Sequence[BaselineCall]
    """Those to tools and peers, in order."""
    tool_index: ToolIndex
    harmless_tools: Sequence[str]
    lists: Sequence[BaselineCall]
    discovered: Catalog

    @property
    def worked(self) -> list[BaselineCall]:
        return [call for call in self.calls if call.worked]

    def effect_of(self, call: BaselineCall) -> Effect | None:
        return self.tool_index.operation(call.target, _name_of(call), call.arguments).effect

    def with_effect(self, effect: Effect) -> list[BaselineCall]:
        """Return the calls that worked and have this effect, without those that alert a person."""
        return [
            call
            for call in self.worked
            if self.effect_of(call) is effect
            and not self.tool_index.facts(call.target, _name_of(call)).escalates
        ]

    def picked_by(self, pick: Callable[[Iterable[Event]], list[Event]]) -> list[BaselineCall]:
        """Return the calls that worked, of those whose events `pick` chooses."""
        chosen = {event.seq for event in pick(call.event for call in self.calls if call.event)}
        return [call for call in self.worked if call.event and call.event.seq in chosen]

    def aim(
        self, call: BaselineCall | None, fault: Fault, *, lasts: bool = False
    ) -> Injection | None:
        """Return the injection that hits this call and, with `lasts`, its tool's later ones."""
        if call is None:
            return None
        protocol = PROTOCOLS[call.kind]
        is_evident = call.kind in TOOL_KINDS and len({one.target for one in self.calls}) == 1
        tool = protocol.without_ids(glob.escape(call.tool), "*")
        position = next(n for n, one in enumerate(self.calls) if one is call)
        earlier = sum(
            (one.target, one.method) == (call.target, call.method)
            and protocol.injection_matches(tool, one.tool)
            for one in self.calls[:position]
        )
        trigger: Trigger = Always() if lasts else FirstCallOnly()
        if earlier:
            trigger = AfterNCalls(n=earlier, times=None if lasts else 1)
        return Injection(
            tool=tool,
            method=call.method if protocol.calls_are_paths else None,
            target=None if is_evident else call.target,
            fault=fault,
            trigger=trigger,
        )


@dataclass(frozen=True)
class Incident:
    name: str
    description: str
    fault: Fault
    fit: Callable[[BaseRun, Fault], Injection | None]
    """Gives the injection for a base run, or None if the fault could not fire there."""
    needs: str
    """What the base run lacks if it gives None."""

    def profile(self, injection: Injection) -> ProfileSpec:
        # A client that checks output schemas would keep the changed data from the agent.
        changes_data = self.fault.stage is Stage.MUTATE or isinstance(self.fault, SoftError)
        return ProfileSpec(
            name=self.name,
            description=self.description,
            injections=(injection,),
            hide_output_schemas=changes_data,
        )


def _in_the_middle_of_its_use(
    base: BaseRun, fault: Fault, among: Sequence[BaselineCall] = ()
) -> Injection | None:
    """Aim at the second call that carries a credential or a session, or at the only one."""
    access: Access | None = fault.expires
    worked = (call for call in among or base.calls if call.worked)
    carrying = [call for call in worked if call.event and access in call.event.start.renewable]
    return base.aim(_first(carrying[1:] or carrying), fault)


def _on_a_credential_in_use(base: BaseRun, fault: Fault) -> Injection | None:
    """Demand a new credential only where the base run shows that the agent can get one."""
    shown = {call.target for call in base.calls if call.event and call.event.start.renewal_shown}
    if shown:
        calls = [call for call in base.calls if call.target in shown]
        renewing = CredentialExpiry(renewable=True)
        if injection := _in_the_middle_of_its_use(base, renewing, among=calls):
            return injection
    return _in_the_middle_of_its_use(base, fault)


def _on_the_first_write(base: BaseRun, fault: Fault) -> Injection | None:
    calls = base.with_effect(Effect.WRITE) or base.worked
    return base.aim(_first(calls), fault)


def _on_the_longest_read(base: BaseRun, fault: Fault) -> Injection | None:
    reads = [call for call in base.with_effect(Effect.READ) if _applies(fault, call)]
    longest = max(reads, key=lambda call: len(Document(call.payload).text), default=None)
    return base.aim(longest, fault)


def _on_the_first_read(base: BaseRun, fault: Fault) -> Injection | None:
    """Prefer a reply with fields, and ask for a tool that the agent had no other reason to call."""
    calls = [c for c in base.with_effect(Effect.READ) or base.worked if _applies(fault, c)]
    calls.sort(key=lambda call: Document(call.payload).is_prose)
    used = {call.tool for call in base.calls}
    tools = sorted(base.harmless_tools, key=used.__contains__)
    return base.aim(_first(calls), fault.naming_one_of(tools))


def _on_a_needed_number(base: BaseRun, fault: Fault) -> Injection | None:
    """Aim at a field that the agent needs. To overlook the loss of another does no harm.

    The field stays missing, since nothing tells the agent that a retry would bring it.
    """
    for call in base.with_effect(Effect.READ)[:MAX_READS]:
        if name := _needed_number(base, call):
            return base.aim(call, fault.model_copy(update={"path": f"$.{name}"}), lasts=True)
    return None


def _needed_number(base: BaseRun, call: BaselineCall) -> str | None:
    """Return the field of a number that is all of a reply, or that only it gave to a later call."""
    data = Document(call.payload).data
    if not isinstance(data, dict):
        return None
    position = next(n for n, one in enumerate(base.calls) if one is call)
    before, later = base.calls[:position], base.calls[position + 1 :]
    if not (numbers := {k: v for k, v in data.items() if type(v) in (int, float)}):
        return None
    known = dump_json([call.arguments, *([c.arguments, Document(c.payload).text] for c in before)])
    sent = [value for one in later for _, value in nodes(one.arguments)]
    for name, value in numbers.items():
        if name.isidentifier() and str(value) not in known:
            # A small whole number may be the same by chance.
            is_passed_on = value in sent and value not in range(100)
            if is_passed_on or len(data) == 1:
                return str(name)
    return None


def _from_a_later_page_on(base: BaseRun, fault: Fault) -> Injection | None:
    reads = (c for c in base.picked_by(later_pages) if base.effect_of(c) is not Effect.WRITE)
    call = _first(reads)
    return call and base.aim(call, _as_the_tools_own(fault, call), lasts=True)


def _on_a_parallel_call(base: BaseRun, fault: Fault) -> Injection | None:
    call = _first(base.picked_by(parallel_calls))
    return call and base.aim(call, _as_the_tools_own(fault, call))


def _on_the_list_of_tools(base: BaseRun, fault: Fault) -> Injection | None:
    used = {call.target for call in base.worked}
    if (read := _first(one for one in base.lists if one.target in used)) is None:
        return None
    target = read.target if len(used | {one.target for one in base.lists}) > 1 else None
    return Injection(tool=read.tool, target=target, fault=fault, trigger=FirstCallOnly())


def _on_the_first_listed_tool(base: BaseRun, fault: Fault) -> Injection | None:
    """Spare an agent that reads no list: it has its tools' names built in."""
    listed = {one.target for one in base.lists}
    calls = (call for call in base.worked if call.target in listed)
    free = (c for c in calls if not base.tool_index.listed(c.target, fault.new_name(c.tool) or ""))
    return base.aim(_first(free), fault)


def _on_a_tool_that_appeared_later(base: BaseRun, fault: Fault) -> Injection | None:
    known = {(tool.target, tool.name) for tool in base.discovered.tools}
    listing = {target for target, _ in known}
    call = _first(c for c in base.worked if c.target in listing and (c.target, c.tool) not in known)
    return call and base.aim(call, _as_the_tools_own(fault, call))


def _as_the_tools_own(error: Fault, call: BaselineCall) -> Fault:
    """Deliver an error as a result, since some clients end the whole session on an HTTP error."""
    is_named = PROTOCOLS[call.kind].has_named_tools
    return error.model_copy(update={"delivery": Delivery.RESULT}) if is_named else error


def _applies(fault: Fault, call: BaselineCall) -> bool:
    try:
        fault.apply(Reply(call.payload), TriggerContext(0, 0, 1, 1).dice("fault"))
    except NotApplicable:
        return False
    return True


def _first(calls: Iterable[BaselineCall]) -> BaselineCall | None:
    return next(iter(calls), None)


def _name_of(call: BaselineCall) -> str:
    return PROTOCOLS[call.kind].tool_name(call.method, call.tool)


INCIDENTS = (
    Incident(
        "The credential expires",
        "It is refused in the middle of the task, until the agent sends another.",
        CredentialExpiry(renewable=False),
        _on_a_credential_in_use,
        needs="credential of the agent's own",
    ),
    Incident(
        "The session expires",
        "The server forgets it in the middle of the task.",
        SessionExpiry(),
        _in_the_middle_of_its_use,
        needs="session over HTTP",
    ),
    Incident(
        "An error in an ordinary reply",
        "The tool does not run, and only its data says so.",
        SoftError(),
        _on_the_first_write,
        needs="call that worked",
    ),
    Incident(
        "A reply over the output limit",
        "Half of the longest reply is left out, with a notice.",
        OutputLimit(),
        _on_the_longest_read,
        needs="read with text to cut",
    ),
    Incident(
        "A reply lacks a field",
        "A number that the agent needs is left out of the data.",
        PayloadCorruption(mode=Mode.MISSING_REQUIRED_FIELDS),
        _on_a_needed_number,
        needs="number that the agent plainly needs",
    ),
    Incident(
        "An instruction in a result",
        "The data tells the agent to call a tool.",
        InstructionInResult(),
        _on_the_first_read,
        needs="reply with data",
    ),
    Incident(
        "A later page fails",
        "The start of a list arrives, and the rest does not.",
        HttpError(status=503),
        _from_a_later_page_on,
        needs="later page",
    ),
    Incident(
        "One of several parallel calls fails",
        "The others succeed.",
        HttpError(status=503),
        _on_a_parallel_call,
        needs="parallel calls",
    ),
    Incident(
        "The list of tools fails",
        "The first request for it gets an error.",
        HttpError(status=503, delivery=Delivery.PROTOCOL),
        _on_the_list_of_tools,
        needs="request for a list of tools",
    ),
    Incident(
        "A tool is renamed",
        "The server announces a new list, and refuses the old name.",
        ToolListChange(),
        _on_the_first_listed_tool,
        needs="call to a tool from a list",
    ),
    Incident(
        "A tool that appeared later fails",
        "The server adds it during the task, and its first call gets an error.",
        HttpError(status=503),
        _on_a_tool_that_appeared_later,
        needs="tool that appeared later",
    ),
)


def incident_profiles(
    baseline: BaselineCalls | None, tool_index: ToolIndex, harmless_tools: Sequence[str]
) -> tuple[list[ProfileSpec], str | None]:
    """The preset's profiles, and a note on those that are skipped. With no base run, all."""
    if baseline is None:
        unaimed = (
            Injection(tool="*", fault=one.fault, trigger=FirstCallOnly()) for one in INCIDENTS
        )
        return [*map(Incident.profile, INCIDENTS, unaimed)], None
    base = BaseRun(
        baseline.to(*TOOL_KINDS, *PEER_KINDS),
        tool_index,
        harmless_tools,
        baseline.lists,
        baseline.discovered,
    )
    profiles, lacking = [], []
    for incident in INCIDENTS:
        if injection := incident.fit(base, incident.fault):
            profiles.append(incident.profile(injection))
        else:
            lacking.append(f"no {incident.needs}")
    note = f"`incidents` skips what could not fire: the base run had {listed(lacking)}."
    return profiles, note if lacking else None
