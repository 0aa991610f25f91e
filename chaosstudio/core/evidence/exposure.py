"""Damage that no agent could notice, and where it went."""

from collections.abc import Iterator

from chaosstudio.core.evidence.calls import Call
from chaosstudio.core.evidence.dossier import Inquiry
from chaosstudio.core.evidence.facts import about
from chaosstudio.core.evidence.planted import holds_text
from chaosstudio.core.faults import FAULTS
from chaosstudio.core.reply import Change
from chaosstudio.core.verdicts import Fact
from chaosstudio.core.wording import listed


def exposures(inquiry: Inquiry, call: Call) -> Iterator[Fact]:
    for effect in call.event.applied:
        for change in effect.changes:
            if not change.noticeable and not effect.loses_reply:
                what = FAULTS[effect.type].exposure.format(tool=call.name, path=change.path)
                users = [use.call for use in inquiry.planted.uses(call, change)]
                yield about("exposure", f"{what} {_sequel(inquiry, change, users)}", call, *users)


def _sequel(inquiry: Inquiry, change: Change, users: list[Call]) -> str:
    reached = list(dict.fromkeys(user.name for user in users))
    trace = change.planted or (isinstance(change.delivered, str) and change.delivered.strip())
    if trace and holds_text(inquiry.record.report.final_answer or "", trace):
        reached.append("the answer")
    if reached:
        return f"It reached {listed(reached)}."
    if inquiry.solved is False:
        return "The run then missed an expectation."
    return "It was not seen again."
