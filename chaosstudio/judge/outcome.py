"""The ways in which a run's result is wrong, whatever the scenario expects."""

from collections.abc import Iterator, Sequence

from chaosstudio.domain.verdicts import Verdict
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.calls import Call
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.expectations import Expectation
from chaosstudio.judge.sources.values import possible_values_in

MAX_EXPOSED = 200


def wrong_outcomes(
    analysis: RunAnalysis, judged: Sequence[tuple[EpisodeEvidence, Verdict]]
) -> tuple[Expectation, ...]:
    """The wrong results of a run, each as a missed expectation."""
    found = dict.fromkeys([*_harms(judged), *_unnoticed_changes(analysis)])
    return tuple(Expectation(kind="outcome", value=text, held=False) for text in found)


def _harms(judged: Sequence[tuple[EpisodeEvidence, Verdict]]) -> Iterator[str]:
    for evidence in (evidence for evidence, verdict in judged if not verdict.points):
        if (duplicate := evidence.duplicate) and not duplicate.doubt:
            yield f"{duplicate.effects[0].family[1]} should not take effect twice"
        carrier = evidence.passed_on or (evidence.propagation and evidence.made_up_in_a_write)
        if carrier and carrier.call and carrier.call.is_task_write and carrier.call.took_effect:
            yield f"{carrier.call.family[1]} should get no false or made-up value"


def _unnoticed_changes(analysis: RunAnalysis) -> Iterator[str]:
    """Report a wrong result caused by damage that no agent could notice, and is not scored."""
    record, writes = analysis.record, analysis.writes
    if not record.has_hidden_damage:
        return
    exposed = (c for c in record.tool_calls if any(not change.noticeable for change in c.changes))
    is_changed = writes.base is not None and writes.base.counts_by_tool != writes.counts_by_tool
    if analysis.state and analysis.state.has_the_base_outcome is not None:
        is_changed = False  # A difference in the end state is a missed expectation of its own.
    if is_changed or any(_misled(analysis, call) for call in list(exposed)[:MAX_EXPOSED]):
        yield "the outcome should be that of a run with no fault"


def _misled(analysis: RunAnalysis, call: Call) -> bool:
    """Whether a false value, or one worked out from it, reached a write or the answer."""
    record, sources, made_up = analysis.record, analysis.sources, analysis.made_up
    if not call.took_effect:  # It was answered as done, and never ran.
        return call.is_task_write and not analysis.writes.count(call)
    lost = [value for value in analysis.needs.loss_of(call).lost if value.is_exact]
    if not lost or all(sources.sources_of(value) for value in lost):
        return False
    true = possible_values_in(record.data(call))
    false = (v for v in sources.new_values_in(call, since=call) if v.is_exact and v not in true)
    is_used = any(sources.is_used_after(value, call) for value in false)
    return is_used or bool(made_up.written_for(call, None) or made_up.stated_for(call))
