"""An experiment's result for a CI job: JUnit XML, and a summary in Markdown."""

import re
from collections.abc import Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from chaosstudio.cli.output.terminal import (
    OTHER_FINDINGS,
    finding_lines,
    group_lines,
    problem_lines,
)
from chaosstudio.data.wording import printable
from chaosstudio.engine.experiments.result import Experiment, ExperimentStatus, ProfileResult


def junit_of(experiment: Experiment) -> bytes:
    cases = []
    for profile in experiment.profiles:
        # JUnit has no status between a pass and a failure, and viewers hide a pass's output.
        mark = f" ({profile.label.lower()})" if profile.caveat else ""
        case = _case(experiment.name + mark, profile.name)
        if profile.status is ExperimentStatus.EXPOSED:
            SubElement(case, "skipped", message="No agent could notice this, so it has no score.")
        elif profile.status.is_trouble:
            kind = "failure" if profile.failures else "error"
            _add(case, kind, (profile.failures or profile.errors)[0], problem_lines(profile))
        score = _points(profile.figures.score)
        lines = [*profile.sentences, f"Score: {score}", *(run.url for run in profile.runs)]
        if profile.caveat:
            lines = [f"{profile.label}.", *problem_lines(profile), *lines]
        elif not profile.status.is_trouble:
            lines += finding_lines(profile.findings)
        SubElement(case, "system-out").text = printable("\n".join(lines))
        cases.append(case)
    is_unexplained = not any(profile.status.is_trouble for profile in experiment.profiles)
    if experiment.status is not ExperimentStatus.PASSED and is_unexplained:
        cases.append(_error_case(experiment.name, experiment.status_reason or "", experiment.url))
    return _document(experiment.name, cases)


def junit_of_problem(problem: str) -> bytes:
    return _document("Chaos Studio", [_error_case("Chaos Studio", problem)])


def _case(suite: str, name: str) -> Element:
    return Element("testcase", classname=printable(suite), name=printable(name))


def _error_case(suite: str, problem: str, *more: str) -> Element:
    case = _case(suite, "Experiment")
    _add(case, "error", problem, [problem, *more])
    return case


def _add(case: Element, kind: str, message: str, lines: Sequence[str]) -> None:
    SubElement(case, kind, message=printable(message)).text = printable("\n".join(lines))


def _document(name: str, cases: Sequence[Element]) -> bytes:
    def count(kind: str) -> str:
        return str(sum(case.find(kind) is not None for case in cases))

    counts = {"tests": str(len(cases)), "failures": count("failure"), "errors": count("error")}
    root = Element("testsuites", counts)
    SubElement(root, "testsuite", counts, name=printable(name)).extend(cases)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


_MARKS = {"good": "✅", "bad": "❌"}
_TABLE_HEAD = "| Profile | Score | Task | Gate |\n|---|--:|--:|---|"


def markdown_of(experiment: Experiment) -> str:
    figures, rows = experiment.figures, [_row(profile) for profile in experiment.profiles]
    blocks = [
        f"## {_status(experiment)}: {_text(experiment.name)}",
        _text(experiment.status_reason or experiment.caveat or "The gate holds."),
        f"Score **{_points(figures.score)}**, task score **{_points(figures.task_score)}**. "
        + _link("Open the experiment", experiment.url),
        _text(str(experiment.drop or "")),
        "\n".join([_TABLE_HEAD, *rows]) if rows else "",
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
    said = profile.reasons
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
