"""Checking that an agent works with no faults, without which its chaos runs would show nothing."""

from chaosstudio.data.wording import listed
from chaosstudio.domain.report import RunOutcome
from chaosstudio.engine.assessment import RunResult
from chaosstudio.engine.executor import Agent, AgentResult, ExperimentAborted
from chaosstudio.judge.record import RunRecord


def check_base_run(
    ended: AgentResult, record: RunRecord, result: RunResult, unjudged: str | None, agent: Agent
) -> None:
    """Raise ExperimentAborted if the base run failed. `unjudged` is why it could not be judged."""
    missed = [one.describe() for one in result.expectations if not one.held]
    outcome = record.report.outcome
    if any(finding.code == "unrecorded_call" for finding in result.findings):
        problem = unjudged  # A mock with no reply explains whatever the agent did next.
    elif outcome not in (None, RunOutcome.SUCCESS):
        reported = f"reported the outcome '{outcome}'"
        problem = f"the agent {ended.ending or reported}."
    elif unjudged:
        problem = unjudged
    elif not record.events:
        problem = f"no tool call reached the proxy. {agent.no_calls_advice}"
    else:
        problem = f"it missed an expectation: {listed(missed)}." if missed else None
    if problem:
        output = ended.output or record.report.answer or ""
        raise ExperimentAborted(f"The base run failed: {problem}", output)
