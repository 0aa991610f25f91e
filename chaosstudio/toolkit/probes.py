"""Applying a gate to the experiment's runs."""

import logging

from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import printable
from chaosstudio.engine.experiments.gate import conclude_run
from chaosstudio.engine.experiments.plan import MainGate
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.engine.experiments.trials import TrialResult, allowed_harm
from chaosstudio.toolkit.state import STATE, StartedRun

__all__ = ["gate_passes"]

log = logging.getLogger("chaostoolkit")


def gate_passes(gate: dict[str, Json] | None = None) -> bool:
    """Whether every run that this experiment started has a verdict, and passes the gate."""
    rules = parse(MainGate, gate or {})
    if not STATE.attempts:
        advice = "Call start_run in the method, and use the hypothesis strategy after-method-only."
        raise Invalid({"": f"No run has been started. {advice}"})
    if STATE.attempts > len(STATE.runs):
        raise Invalid({"": "There is no verdict, because start_run failed. Its error says why."})
    passes = [_passes(run, rules) for run in STATE.runs]
    return all(passes)


def _passes(run: StartedRun, gate: MainGate) -> bool:
    result = run.api.parsed(TrialResult, run.api.judged(run.id))
    conclusion = conclude_run(result, gate)
    passed = conclusion.status is ExperimentStatus.PASSED
    reason = conclusion.status_reason or allowed_harm([result]) or f"The score is {result.score:g}."
    label = conclusion.status.label(is_unsafe=not result.is_safe)
    line = printable(f"{label}: {reason} {result.url}")
    log.log(logging.INFO if passed and result.is_safe else logging.WARNING, "%s", line)
    return passed
