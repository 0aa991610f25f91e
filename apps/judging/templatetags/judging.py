"""The tags and filters of the pages that show verdicts and judging."""

from collections.abc import Sequence
from itertools import groupby

from django import template
from django.utils import timezone

from apps.base.forms import FormState
from apps.base.templatetags.studio import metric_rows
from apps.judging.forms import override_form
from chaosstudio.domain.verdicts import MAX_CITED, Verdict
from chaosstudio.judge.base import Attempt
from chaosstudio.judge.findings import Finding
from chaosstudio.judge.metrics import Metrics

register = template.Library()


@register.filter
def progress(attempt: Attempt) -> str:
    return attempt.describe(timezone.now())


@register.filter
def as_override_form(verdict: Verdict | None) -> FormState:
    return override_form(verdict if verdict and verdict.override else None).versioned()


@register.filter
def ranges(numbers: Sequence[int]) -> list[tuple[int, int | None]]:
    """Each number alone, or the first and the last of four or more in a row."""
    found: list[tuple[int, int | None]] = []
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        row = [number for _, number in group]
        found += [(row[0], row[-1])] if len(row) > 3 else [(number, None) for number in row]
    return found


@register.filter
def may_be_cut(cited: Sequence[int]) -> bool:
    return len(cited) >= MAX_CITED


@register.filter
def by_kind(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The findings in groups that share a name and a fix, in the order of each group's first."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.code, finding.recommendation), []).append(finding)
    return list(groups.values())


@register.filter
def measured(metrics: Metrics) -> list[tuple[str, str]]:
    """The name and the value of each metric that could be measured."""
    return [(name, value) for name, value, _ in metric_rows(metrics) if value]
