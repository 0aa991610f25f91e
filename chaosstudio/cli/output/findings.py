"""What went wrong under a profile, as lines of text in which each fix stands once."""

from collections.abc import Iterable, Sequence

from chaosstudio.engine.experiments.result import ProfileResult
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
    return [*profile.reasons, *finding_lines(findings, fixes), *links]


def finding_lines(findings: Iterable[Finding], fixes: Fixes) -> list[str]:
    return [line for f in findings for line in (f.message, *fixes.lines(f.recommendation))]


def group_lines(group: Sequence[tuple[str, Finding]], fixes: Fixes) -> list[str]:
    """The first few findings of one kind, each after its profile's name, and then their fix."""
    lines = [f"{name}: {finding.message}" for name, finding in group[:SHOWN_FINDINGS]]
    if rest := group[SHOWN_FINDINGS:]:
        lines.append(f"And {len(rest):,} more of this kind, on the experiment's page.")
    return [*lines, *fixes.lines(group[0][1].recommendation)]
