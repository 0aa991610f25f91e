"""Holding an experiment's runs against their verifiers."""

from collections import Counter
from collections.abc import Sequence

from chaosstudio.data.wording import counted
from chaosstudio.engine.experiments.result import Check, TrialResult

RULE, MOST_NAMED = "min_coherence", 3


def check_coherence(cells: Sequence[TrialResult], least: float) -> Check:
    """Each run counts alone, since a mean would hide the one that broke a rule."""
    if not cells:
        return Check(
            rule=RULE, passed=None, message="There is no verifier to measure coherence by."
        )
    if short := [cell for cell in cells if _share(cell, True, None) < least]:
        breaches = [result for cell in short for result in cell.breaches]
        reasons = {result.sentence: result.reason for result in breaches}
        lines = (
            f"A verifier was broken in {counted(runs, 'run')}: {sentence} {reasons[sentence]}"
            for sentence, runs in Counter(r.sentence for r in breaches).most_common(MOST_NAMED)
        )
        return Check(rule=RULE, passed=False, message=" ".join(lines))
    if unsure := [cell for cell in cells if _share(cell, True) < least]:
        result = next(result for result in unsure[0].verifiers if result.held is None)
        message = f"A verifier could not be checked: {result.sentence} {result.reason}"
        return Check(rule=RULE, passed=None, message=message)
    lowest = min(_share(cell, True) for cell in cells)
    message = f"The lowest coherence is {lowest:.3g}, and min_coherence is {least:g}."
    return Check(rule=RULE, passed=True, message=message)


def _share(cell: TrialResult, *counting: bool | None) -> float:
    return round(sum(r.held in counting for r in cell.verifiers) / len(cell.verifiers), 3)


def untested_in(cells: Sequence[TrialResult]) -> list[str]:
    results = [result for cell in cells for result in cell.verifiers]
    tested = {result.sentence for result in results if result.tested}
    idle = {r.sentence: r.reason for r in results if r.sentence not in tested}
    return [f"No run tested this verifier: {sentence} {why}" for sentence, why in idle.items()]
