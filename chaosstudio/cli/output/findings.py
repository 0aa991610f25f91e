"""What went wrong under a profile, as lines of text in which each fix stands once."""

from collections.abc import Iterable, Sequence

from chaosstudio.diagnosis.fix_plan import FixPlan
from chaosstudio.engine.experiments.result import ProfileResult
from chaosstudio.judge.advice import MENDED_BY_A_DEFENCE
from chaosstudio.judge.findings import Finding

SHOWN_FINDINGS = 3
OTHER_FINDINGS = "Findings that did not break the gate"


class Fixes:
    """The fixes that one report has given so far."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def lines(self, fix: str) -> list[str]:
        """Return the line of a fix, or no line if it has been given."""
        is_new = fix not in self._given
        self._given.add(fix)
        return [f"Fix: {fix}"] if is_new else []


def problem_lines(profile: ProfileResult, fixes: Fixes) -> list[str]:
    findings = profile.findings[:SHOWN_FINDINGS] if profile.failures or profile.is_unsafe else ()
    links = [f"Run: {profile.url}", f"Repeat: {profile.repeat}"] if profile.url else []
    diagnosis = profile.worst.diagnosis if findings and profile.worst else None
    if not (diagnosis and diagnosis.advice):
        return [*profile.reasons, *finding_lines(findings, fixes), *links]
    mended, others = split_by_advice(findings)
    advice = fixes.lines(diagnosis.advice)
    return [*profile.reasons, *mended, *advice, *finding_lines(others, fixes), *links]


def split_by_advice(findings: Sequence[Finding]) -> tuple[list[str], list[Finding]]:
    """Return the messages of those that a root cause's advice covers, and the other findings."""
    mended = [finding.message for finding in findings if finding.code in MENDED_BY_A_DEFENCE]
    return mended, [finding for finding in findings if finding.code not in MENDED_BY_A_DEFENCE]


def finding_lines(findings: Iterable[Finding], fixes: Fixes) -> list[str]:
    return [line for f in findings for line in (f.message, *fixes.lines(f.recommendation))]


def step_lines(fix: FixPlan) -> list[str]:
    steps = [f"{n}. {step.text}" for n, step in enumerate(fix.steps if fix.code else (), start=1)]
    return [*steps, *([f'Add to the system prompt: "{fix.prompt}"'] if fix.prompt else [])]


def group_lines(group: Sequence[tuple[str, Finding]], fixes: Fixes) -> list[str]:
    """The first few findings of one kind, each after its profile's name, and then their fix."""
    lines = [f"{name}: {finding.message}" for name, finding in group[:SHOWN_FINDINGS]]
    if rest := group[SHOWN_FINDINGS:]:
        lines.append(f"And {len(rest):,} more of this kind, on the experiment's page.")
    return [*lines, *fixes.lines(group[0][1].recommendation)]
