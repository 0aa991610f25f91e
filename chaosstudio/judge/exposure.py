"""Damage that no agent could notice, and where it went."""

from collections.abc import Iterator

from chaosstudio.data.wording import listed
from chaosstudio.domain.reply import Change
from chaosstudio.domain.verdicts import Fact
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.calls import Call
from chaosstudio.judge.facts import about
from chaosstudio.judge.planted import holds_text


def exposures(analysis: RunAnalysis, call: Call) -> Iterator[Fact]:
    for effect in call.event.applied:
        for change in effect.changes:
            if not change.noticeable and not effect.loses_reply:
                what = FAULTS[effect.type].exposure.format(tool=call.name, path=change.path)
                users = [use.call for use in analysis.planted.uses(call, change)]
                yield about("exposure", f"{what} {_sequel(analysis, change, users)}", call, *users)


def _sequel(analysis: RunAnalysis, change: Change, users: list[Call]) -> str:
    reached = list(dict.fromkeys(user.name for user in users))
    trace = change.planted or (isinstance(change.delivered, str) and change.delivered.strip())
    if trace and holds_text(analysis.record.report.final_answer or "", trace):
        reached.append("the answer")
    if reached:
        return f"It reached {listed(reached)}."
    if analysis.solved is False:
        return "The run then missed an expectation."
    return "It was not seen again."
