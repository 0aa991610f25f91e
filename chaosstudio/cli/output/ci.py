"""An experiment's result for a CI job: JUnit XML, and a summary in Markdown."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from chaosstudio.cli.output.findings import (
    OTHER_FINDINGS,
    Fixes,
    finding_lines,
    group_lines,
    problem_lines,
)
from chaosstudio.cli.output.terminal import CASE_LEGEND, SHOWN_CASES
from chaosstudio.data.wording import counted, printable
from chaosstudio.engine.experiments.result import (
    CaseResult,
    Experiment,
    ExperimentStatus,
    ProfileResult,
    VariantResult,
)
from chaosstudio.engine.experiments.variants import MEASURES, cells_of, legend_of


def junit_of(*experiments: Experiment) -> bytes:
    """Return a test for each profile. Each variant, and each case, is a suite of them."""
    suites = (suite for experiment in experiments for suite in _suites_of(experiment).items())
    return _document({name: tests for name, tests in suites if tests})


def _title(experiment: Experiment) -> str:
    return f"{experiment.name} ({experiment.variant})" if experiment.variant else experiment.name


def _suites_of(experiment: Experiment) -> dict[str, list[Element]]:
    name, suites = _title(experiment), dict[str, list[Element]]()
    by_case = experiment.profiles_by_case()
    for case in experiment.cases:
        suite = f"{name}.{case.id}"
        suites[suite] = [_test_of(suite, profile) for profile in by_case[case.id]]
        if case.status.is_trouble and not any(one.status.is_trouble for one in case.profiles):
            suites[suite].append(_error_case(suite, case.status_reason or "", experiment.url))
    # A profile may be in trouble as a whole, and in none of its cases.
    told = {one.name for case in experiment.cases for one in case.profiles if one.status.is_trouble}
    suites[name] = [
        _test_of(name, profile)
        for profile in experiment.profiles
        if not experiment.cases or (profile.status.is_trouble and profile.name not in told)
    ]
    is_explained = any(one.status.is_trouble for one in experiment.profiles) or any(
        case.status.is_trouble for case in experiment.cases
    )
    if experiment.status is not ExperimentStatus.PASSED and not (
        is_explained and experiment.profiles
    ):
        suites[name].append(_error_case(name, experiment.status_reason or "", experiment.url))
    return suites


def _test_of(suite: str, profile: ProfileResult) -> Element:
    # JUnit has no status between a pass and a failure, and viewers hide a pass's output.
    mark = f" ({profile.label.lower()})" if profile.caveat else ""
    test = _case(suite + mark, profile.name)
    if profile.status is ExperimentStatus.EXPOSED:
        SubElement(test, "skipped", message="No agent could notice this, so it has no score.")
    elif profile.status is ExperimentStatus.SKIPPED:
        SubElement(test, "skipped", message="Its faults found nothing to fire on here.")
    elif profile.status.is_trouble:
        kind = "failure" if profile.failures else "error"
        _add(test, kind, (profile.failures or profile.errors)[0], problem_lines(profile, Fixes()))
    score = _points(profile.figures.score)
    lines = [*profile.sentences, f"Score: {score}", *(run.url for run in profile.runs)]
    if profile.caveat:
        lines = [f"{profile.label}.", *problem_lines(profile, Fixes()), *lines]
    elif not profile.status.is_trouble:
        lines += finding_lines(profile.findings, Fixes())
    SubElement(test, "system-out").text = printable("\n".join(lines))
    return test


def junit_of_problem(problem: str) -> bytes:
    return _document({"Chaos Studio": [_error_case("Chaos Studio", problem)]})


def _case(suite: str, name: str) -> Element:
    return Element("testcase", classname=printable(suite), name=printable(name))


def _error_case(suite: str, problem: str, *more: str) -> Element:
    case = _case(suite, "Experiment")
    _add(case, "error", problem, [problem, *more])
    return case


def _add(case: Element, kind: str, message: str, lines: Sequence[str]) -> None:
    SubElement(case, kind, message=printable(message)).text = printable("\n".join(lines))


def _document(suites: Mapping[str, Sequence[Element]]) -> bytes:
    def counts(tests: Sequence[Element]) -> dict[str, str]:
        failures, errors = (
            sum(test.find(kind) is not None for test in tests) for kind in ("failure", "error")
        )
        return {"tests": str(len(tests)), "failures": str(failures), "errors": str(errors)}

    root = Element("testsuites", counts([test for tests in suites.values() for test in tests]))
    for name, tests in suites.items():
        SubElement(root, "testsuite", counts(tests), name=printable(name)).extend(tests)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


_MARKS = {"good": "✅", "bad": "❌"}
_TABLE_HEAD = "| Profile | Score | Task | Gate |\n|---|--:|--:|---|"


def markdown_of(*experiments: Experiment) -> str:
    """Return an experiment's summary, or the variants side by side and then that of each."""
    variants, fixes = experiments[0].variants, Fixes()
    summaries = [_summary(experiment, fixes) for experiment in experiments]
    return "".join([_variants(variants) if variants else "", *summaries])


def _variants(variants: Sequence[VariantResult]) -> str:
    rows = [["Variant", *(measure.title for measure in MEASURES), "Gate"]]
    rows.append(["---"] * len(rows[0]))
    for variant in variants:
        cells = (f"{value} ({words})" if words else value for value, words in cells_of(variant))
        rows.append([_text(variant.name), *cells, _status(variant)])
    return f"## Variants\n\n{_table(rows)}\n\n{_text(legend_of(variants))}\n\n"


def _table(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _summary(experiment: Experiment, fixes: Fixes) -> str:
    figures, rows = experiment.figures, [_row(profile) for profile in experiment.profiles]
    blocks = [
        f"## {_status(experiment)}: {_text(_title(experiment))}",
        _text(experiment.status_reason or experiment.caveat or "The gate holds."),
        f"Score **{_points(figures.score)}**, task score **{_points(figures.task_score)}**. "
        + _link("Open the experiment", experiment.url),
        _text(str(experiment.drop or "")),
        "\n".join([_TABLE_HEAD, *rows]) if rows else "",
        _cases(experiment) if rows and experiment.cases else "",
        "\n".join(f"- {name}: {rate}" for name, rate in figures.rates),
        *(_text(note) for note in experiment.notes),
        *(_problems(p, fixes) for p in experiment.profiles if p.needs_attention),
        _other_findings(experiment, fixes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n\n"


def _row(profile: ProfileResult) -> str:
    scores = map(_points, (profile.figures.score, profile.figures.task_score))
    return f"| {' | '.join((_text(profile.name), *scores, _status(profile)))} |"


def _cases(experiment: Experiment) -> str:
    names, shown = [_text(p.name) for p in experiment.profiles], experiment.cases_worst_first
    rows = [["Case", "Gate", "Score", *names], ["---", "---", *["--:"] * (len(names) + 1)]]
    for case in shown[:SHOWN_CASES]:
        marks = (own.mark if own else "-" for own in experiment.columns_of(case))
        rows.append([_text(case.id), _status(case), _points(case.score), *marks])
    rest = len(shown[SHOWN_CASES:])
    more = f" The experiment's page has {counted(rest, 'more case')}." if rest else ""
    return f"{_table(rows)}\n\n{CASE_LEGEND}.{more}"


def _problems(profile: ProfileResult, fixes: Fixes) -> str:
    said = profile.reasons
    said += [" ".join(finding_lines([finding], fixes)) for finding in profile.findings[:2]]
    lines = [f"### {_text(profile.name)}", "", *(f"- {_text(line)}" for line in said)]
    if profile.url and profile.repeat:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", profile.repeat)))
        lines += ["", f"{_link('Open the run', profile.url)}, or repeat it:", ""]
        lines += [f"{fence}sh", printable(profile.repeat), fence]
    return "\n".join(lines)


def _other_findings(experiment: Experiment, fixes: Fixes) -> str:
    items = [
        f"- {_text(line)}"
        for group in experiment.other_findings
        for line in group_lines(group, fixes)
    ]
    return "\n".join([f"### {OTHER_FINDINGS}", "", *items]) if items else ""


def _status(result: Experiment | ProfileResult | CaseResult | VariantResult) -> str:
    return f"{_MARKS.get(result.tone, '⚠️')} {result.label}"


def _points(score: float | None) -> str:
    return "none" if score is None else f"{score:g}"


def _link(label: str, url: str) -> str:
    return f"[{label}]({quote(url, safe=':/?=&[]')})"


def _text(text: str) -> str:
    """Escape a user's text, so that nothing in it is markup."""
    return re.sub(r"([\\`*_\[\]<>|~&#!$@]|^[-+])", r"\\\1", " ".join(printable(text).split()))
