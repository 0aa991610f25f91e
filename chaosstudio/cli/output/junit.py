"""JUnit XML: a case for each profile. A broken gate is a failure, and no verdict an error."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from chaosstudio.cli.output.terminal import finding_lines, problem_lines
from chaosstudio.data.wording import printable
from chaosstudio.engine.experiments.result import Experiment, ExperimentStatus


def junit_of(experiment: Experiment) -> bytes:
    cases = []
    for profile in experiment.profiles:
        # JUnit has no status between a pass and a failure, and viewers hide a pass's output.
        suite = (
            f"{experiment.name} ({profile.label.lower()})" if profile.caveat else experiment.name
        )
        case = _case(suite, profile.name)
        if profile.status is ExperimentStatus.EXPOSED:
            SubElement(case, "skipped", message="No agent could notice this, so it has no score.")
        elif profile.status.is_trouble:
            kind = "failure" if profile.failures else "error"
            _add(case, kind, (profile.failures or profile.errors)[0], problem_lines(profile))
        score = "none" if profile.figures.score is None else f"{profile.figures.score:g}"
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
