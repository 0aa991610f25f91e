"""What a search found, for a terminal and as JSON."""

import textwrap

from rich import box
from rich.table import Table
from rich.text import Text

from chaosstudio.cli.output.findings import Fixes
from chaosstudio.cli.output.terminal import COLOURS, err, out, say
from chaosstudio.data.base_models import pack
from chaosstudio.data.jsondata import dump_json, load_json
from chaosstudio.data.wording import amount, counted, listed, printable
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.spending import Meter
from chaosstudio.engine.experiments.estimate import estimate_search
from chaosstudio.engine.search.checkpoint import Checkpoint
from chaosstudio.engine.search.report import (
    CoverageCell,
    Exploration,
    ExploredFailure,
    ToolCoverage,
    regression_tests,
)
from chaosstudio.faults.profile import profile_data
from chaosstudio.judge.record import RunRecord

FAULT_WIDTH, TOOL_WIDTH = 24, 21
_STATES = {"broke": "red", "held": "green", "undecided": "yellow", "untried": "dim"}


def print_progress(so_far: Exploration) -> None:
    found = counted(len(so_far.failures), "failure")
    spent = f" (so far {so_far.spending})" if so_far.spending else ""
    say(f"[{so_far.runs_used}/{so_far.budget}] {found}{spent}", "dim", err)


def print_estimate(checkpoint: Checkpoint, meter: Meter, base: RunRecord) -> None:
    runs = checkpoint.plan.budget - max(checkpoint.exploration.runs_used, 1)
    if not (whole := estimate_search(base, runs)).live_calls:
        return
    caps = [counted(meter.max_calls, "call")] if meter.max_calls else []
    caps += [] if meter.max_cost is None else [f"a cost of {amount(meter.max_cost)}"]
    how = " To change that, give --max-model-calls." if meter.is_default else ""
    say(f"Estimate: {whole}. The search stops at {listed(caps, 'or')}.{how}", "dim", err)
    if live := [t.name for t in base.scenario.targets if t.kind in MODEL_KINDS and not t.replay]:
        say(f"It would get further with `replay: until_fault` on {listed(live)}.", "dim", err)


def _print_coverage(exploration: Exploration) -> None:
    called = [tool for tool in exploration.coverage if tool.was_called]
    side_by_side = max((out.width - FAULT_WIDTH) // TOOL_WIDTH, 1)
    tried = [f for f in exploration.fault_types if any(f in tool.faults for tool in called)]
    for start in range(0, len(called) if tried else 0, side_by_side):
        out.print(_coverage(tried, called[start : start + side_by_side]))
    if tried:
        say("Runs that broke the agent, of those tried. A dash was not tried.", "dim")
    if untried := [fault for fault in exploration.fault_types if fault not in tried]:
        say(f"Not tried on any tool: {listed(untried)}.", "dim")
    if unused := [tool.tool for tool in exploration.coverage if not tool.was_called]:
        say(f"Never called, so never tried: {listed(unused)}.", "dim")


def print_findings(exploration: Exploration) -> None:
    _print_coverage(exploration)
    for note in exploration.notes:
        say(f"Note: {note}", "dim")
    for opening, faults in exploration.unconfirmed_lines:
        say(f"{opening}: {faults}", "yellow")
    fixes = Fixes()
    for failure in exploration.failures:
        _print_failure(failure, fixes)


def print_regression_tests(exploration: Exploration) -> None:
    say("\nAdd these to your experiment file, and `chaosstudio run` will test for them:\n")
    for line in regression_tests(exploration.failures).splitlines():
        say(line)


def print_verdict(exploration: Exploration) -> None:
    if exploration.failures:
        command = f"chaosstudio fix {exploration.id} -- COMMAND"
        say(f"\nTo have your coding assistant fix them: {command}", "dim")
    opening = "" if exploration.failures or exploration.is_a_pass else "No verdict. "
    say(f"\n{opening}{exploration.verdict}", f"bold {COLOURS[exploration.tone]}")
    if exploration.spending:
        say(f"In all: {exploration.spending}.", "dim")
    say(exploration.url)


def _coverage(faults: list[str], tools: list[ToolCoverage]) -> Table:
    table = Table(box=box.SIMPLE)
    table.add_column("Fault", no_wrap=True)
    for tool in tools:
        table.add_column(Text(printable(tool.tool)), justify="center", overflow="fold")
    for fault in faults:
        table.add_row(fault, *(_cell(tool.faults.get(fault, CoverageCell())) for tool in tools))
    return table


def _cell(patch: CoverageCell) -> Text:
    words = {"untried": "-", "undecided": "no verdict"}
    return Text(words.get(patch.state, f"{patch.broke} of {patch.runs}"), _STATES[patch.state])


def _print_failure(failure: ExploredFailure, fixes: Fixes) -> None:
    say(f"\n{failure.severity.capitalize()}: {failure.profile.name}", "bold red")
    lines = [
        *(injection.describe() for injection in failure.profile.injections),
        *map(str, failure.breaking_points),
        *failure.extent,
        *["Not fully shrunk: a smaller profile may do it too."] * (not failure.is_minimal),
        f"Impact: {failure.impact}",
        *fixes.lines(failure.recommendation),
    ]
    for line in lines:
        say(textwrap.indent(line, "  "))


def json_of(exploration: Exploration) -> bytes:
    """Return the search as JSON, with its profiles as a person would write them."""
    data = load_json(pack(exploration))
    for shown, failure in zip(data["failures"], exploration.failures, strict=True):
        shown["profile"] = profile_data(failure.profile)
    return (dump_json(data, indent=2) + "\n").encode(errors="backslashreplace")
