"""Printing results for a person at a terminal, or reading a CI log."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from uuid import UUID

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from chaosstudio.cli.output.findings import OTHER_FINDINGS, Fixes, group_lines, problem_lines
from chaosstudio.data.wording import counted, printable, shortened
from chaosstudio.domain.spending import Meter
from chaosstudio.engine.experiments.estimate import Estimate
from chaosstudio.engine.experiments.plan import ExperimentPlan, TrialKey
from chaosstudio.engine.experiments.result import (
    CaseProfile,
    CaseResult,
    Experiment,
    ProfileResult,
    VariantResult,
)
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.experiments.variants import MEASURES, cells_of, legend_of
from chaosstudio.judge.scoring import tone_of

SHOWN_OUTPUT_LINES, SHOWN_LINE_LENGTH = 40, 500
COLOURS = {"good": "green", "fair": "yellow", "bad": "red"}
SHOWN_CASES = 50
CASE_LEGEND = "! failed, ? no verdict, - no fault to score"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Drop further output. A reader that has left must not change the exit code."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


out, err = _Console(highlight=False), _Console(highlight=False, stderr=True)
_printing = threading.Lock()


def say(text: str = "", style: str = "", console: Console = out) -> None:
    """Print a line unwrapped, so that a link or a command can be copied whole."""
    console.print(Text(printable(text), style), soft_wrap=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", "yellow", err)


def points(score: float | None) -> Text:
    return Text("-") if score is None else Text(f"{score:.1f}", COLOURS[tone_of(score)])


class ProgressLines:
    """Prints a line for each run that ends. `in_detail` then prints more about it."""

    def __init__(
        self, plan: ExperimentPlan, in_detail: Callable[[UUID], None] | None, meter: Meter
    ) -> None:
        self._plan, self._in_detail, self._meter, self._done = plan, in_detail, meter, 0

    def print_estimate(self, estimate: Estimate) -> None:
        if not estimate.live_calls:
            return
        meter, whose = self._meter, f" for {self._plan.variant}" if self._plan.variant else ""
        is_over = meter.calls_left is not None and estimate.live_calls > meter.calls_left
        is_over |= (estimate.cost or 0) + (meter.cost or 0) > (meter.max_cost or math.inf)
        warning = " That is over the cap, so some runs may not be made." if is_over else ""
        say(f"Estimate{whose}: {estimate}.{warning}", "yellow" if is_over else "dim", err)

    def __call__(self, key: TrialKey, run: TrialResult, total: int) -> None:
        self._done += 1
        trial = (
            f", trial {key.trial}" if key.profile and self._plan.trials_of(key.profile) > 1 else ""
        )
        status = "no verdict" if run.status == "failed" else run.status
        result = status if run.score is None else f"{run.score:g}"
        what = f"{key.profile}{trial}: {result}" if key.profile else "Base run: done"
        line = ", ".join(filter(None, (self._plan.variant, key.case, what)))
        with _printing:
            say(f"[{self._done}/{total}] {line}{so_far(self._meter)}", "dim", err)
            if self._in_detail:
                self._in_detail(run.id)


def so_far(meter: Meter) -> str:
    """Return the running total for the end of a progress line, if a model has been called."""
    return f" (so far {meter})" if meter.calls else ""


def print_output(output: str) -> None:
    say("Its output ended with:" if output else "It printed nothing.", "bold", err)
    for line in output.splitlines()[-SHOWN_OUTPUT_LINES:]:
        say(f"| {line[:SHOWN_LINE_LENGTH]}", console=err)


def print_results(experiments: Sequence[Experiment]) -> None:
    """Print an experiment's result, or that of each variant and then the variants side by side."""
    fixes = Fixes()
    for experiment in experiments:
        if experiments[1:]:
            say(f"\nVariant {experiment.variant}", "bold underline")
        _print_result(experiment, fixes)
    if variants := experiments[0].variants:
        _print_variants(variants)


def _print_variants(variants: Sequence[VariantResult]) -> None:
    table = Table(box=box.SIMPLE)
    for title in ("Variant", *(measure.title for measure in MEASURES), "Gate"):
        table.add_column(title, overflow="fold")
    for variant in variants:
        cells = (
            Text.assemble(value, (f"\n{words}" if words else "", "dim"))
            for value, words in cells_of(variant)
        )
        table.add_row(Text(printable(variant.name)), *cells, Text(variant.label, _colour(variant)))
    out.print(table)
    say(legend_of(variants), "dim")


def _print_result(experiment: Experiment, fixes: Fixes) -> None:
    if experiment.profiles:
        out.print(_table(experiment))
    if experiment.profiles and experiment.cases:
        _print_cases(experiment)
    for note in experiment.notes:
        say(f"Note: {note}", "dim")
    for name, rate in experiment.figures.rates:
        say(f"{name}: {rate}")
    if experiment.drop:
        say(str(experiment.drop))
    for profile in experiment.profiles:
        if profile.needs_attention:
            _print_problems(profile, fixes)
    if groups := experiment.other_findings:
        say(f"\n{OTHER_FINDINGS}", "bold")
        for line in (line for group in groups for line in group_lines(group, fixes)):
            say(f"  {line}")
    say()
    broken = [check.message for check in experiment.checks if check.passed is False]
    reason = " ".join(broken) or experiment.status_reason or experiment.caveat or "The gate holds."
    say(f"{experiment.label}. {reason}", f"bold {_colour(experiment)}")
    say(experiment.url)


def _colour(result: Experiment | ProfileResult | CaseResult | VariantResult) -> str:
    return COLOURS.get(result.tone, "yellow")


def _table(experiment: Experiment) -> Table:
    total, table = experiment.figures, Table(box=box.SIMPLE, show_footer=True)
    if experiment.cases:
        table.add_column("#", justify="right")
    table.add_column("Profile", f"All, with {experiment.trials_in_words} each")
    table.add_column("Score", points(total.score), justify="right")
    table.add_column("Task", points(total.task_score), justify="right")
    table.add_column("Gate", no_wrap=True)
    for number, profile in enumerate(experiment.profiles, start=1):
        table.add_row(
            *[str(number)] * bool(experiment.cases),
            Text(printable(profile.name)),
            points(profile.figures.score),
            points(profile.figures.task_score),
            Text(profile.label, _colour(profile)),
        )
    return table


def _print_cases(experiment: Experiment) -> None:
    """Print the cases by the profiles, which go by their numbers in the table above."""
    shown = experiment.cases_worst_first[:SHOWN_CASES]
    rows = [
        [
            Text("Case"),
            Text("Score"),
            *(Text(str(n + 1)) for n in range(len(experiment.profiles))),
            Text("Gate"),
        ]
    ]
    for case in shown:
        marks = map(_mark, experiment.columns_of(case))
        name, verdict = Text(shortened(printable(case.id), 40)), Text(case.label, _colour(case))
        rows.append([name, points(case.score), *marks, verdict])
    # By hand, since a Table would cut its cells short to fit many profiles in a narrow terminal.
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        for index, cell in enumerate(row[:-1]):
            cell.align("right" if index else "left", widths[index])
        line = Text("  ") + Text("  ").join(row)
        out.print(line, style="bold" if row is rows[0] else "", soft_wrap=True)
    say(f"  {CASE_LEGEND}", "dim")
    if rest := len(experiment.cases) - len(shown):
        say(f"  And {counted(rest, 'more case')}, on the experiment's page and in --json.", "dim")
    say()


def _mark(profile: CaseProfile | None) -> Text:
    return Text(profile.mark, COLOURS.get(profile.tone, "dim")) if profile else Text("-", "dim")


def _print_problems(profile: ProfileResult, fixes: Fixes) -> None:
    say()
    say(f"{profile.label}: {profile.name}", f"bold {_colour(profile)}")
    for line in problem_lines(profile, fixes):
        say(f"  {line}")
    if profile.worst:
        say(f"  Its calls: chaosstudio show {profile.worst.id}")
