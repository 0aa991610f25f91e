"""A summary for a CI job's page."""

import re
from urllib.parse import quote

from chaosstudio.cli.output.terminal import OTHER_FINDINGS, group_lines
from chaosstudio.data.wording import printable
from chaosstudio.engine.experiments.result import Experiment, ProfileResult

_MARKS = {"good": "✅", "bad": "❌"}


def markdown_of(experiment: Experiment) -> str:
    figures = experiment.figures
    blocks = [
        f"## {_status(experiment)}: {_text(experiment.name)}",
        _text(experiment.status_reason or experiment.caveat or "The gate holds."),
        f"Score **{_points(figures.score)}**, task score **{_points(figures.task_score)}**. "
        + _link("Open the experiment", experiment.url),
        _text(str(experiment.drop or "")),
        "\n".join(
            [
                "| Profile | Score | Task | Gate |",
                "|---|--:|--:|---|",
                *map(_row, experiment.profiles),
            ]
        )
        * bool(experiment.profiles),
        "\n".join(f"- {name}: {rate}" for name, rate in figures.rates),
        *(_text(note) for note in experiment.notes),
        *(_problems(p) for p in experiment.profiles if p.needs_attention),
        _other_findings(experiment),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n\n"


def _row(profile: ProfileResult) -> str:
    scores = map(_points, (profile.figures.score, profile.figures.task_score))
    return f"| {' | '.join((_text(profile.name), *scores, _status(profile)))} |"


def _problems(profile: ProfileResult) -> str:
    said = [
        *profile.failures,
        *profile.errors[:3],
        *filter(None, [profile.caveat, profile.root_cause]),
    ]
    said += [f"{finding.message} Fix: {finding.recommendation}" for finding in profile.findings[:2]]
    lines = [f"### {_text(profile.name)}", "", *(f"- {_text(line)}" for line in said)]
    if profile.url and profile.repeat:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", profile.repeat)))
        lines += ["", f"{_link('Open the run', profile.url)}, or repeat it:", ""]
        lines += [f"{fence}sh", printable(profile.repeat), fence]
    return "\n".join(lines)


def _other_findings(experiment: Experiment) -> str:
    items = [
        f"- {_text(line)}" for group in experiment.other_findings for line in group_lines(group)
    ]
    return "\n".join([f"### {OTHER_FINDINGS}", "", *items]) if items else ""


def _status(result: Experiment | ProfileResult) -> str:
    return f"{_MARKS.get(result.tone, '⚠️')} {result.label}"


def _points(score: float | None) -> str:
    return "none" if score is None else f"{score:g}"


def _link(label: str, url: str) -> str:
    return f"[{label}]({quote(url, safe=':/?=&[]')})"


def _text(text: str) -> str:
    """Escape a user's text, so that nothing in it is markup."""
    return re.sub(r"([\\`*_\[\]<>|~&#!$@]|^[-+])", r"\\\1", " ".join(printable(text).split()))
