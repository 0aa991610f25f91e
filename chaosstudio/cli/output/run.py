"""One run for a terminal: its calls, its answer, its verdicts and the fix."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from uuid import UUID

from chaosstudio.cli.output.findings import Fixes, finding_lines, split_by_advice, step_lines
from chaosstudio.cli.output.terminal import COLOURS, say
from chaosstudio.data.base_models import Record
from chaosstudio.data.diffs import diff
from chaosstudio.data.jsondata import ABSENT, Json, as_text
from chaosstudio.data.wording import both_ends, counted, listed, shortened
from chaosstudio.diagnosis.fix_plan import FixPlan
from chaosstudio.diagnosis.root_cause import RootCause
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.report import Turn
from chaosstudio.domain.scenario import ToolFacts
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.store import ResultStore
from chaosstudio.judge.scoring import tone_of
from chaosstudio.judge.state.differences import StateComparison, lines_of
from chaosstudio.protocols import PROTOCOLS, data_in_message

LINE, ANSWER, MAX_CALLS = 160, 2000, 200
"""What is shown without --full: characters of a payload and of an answer, and calls."""
CHANGED_LINES = 6
_SIGNS = {"true": ("-", "green"), "delivered": ("+", "red")}


class _Response(Record):
    status: int
    body: Json


class _Event(Record):
    seq: int
    target: str
    tool: str
    method: str
    arguments: Json
    faults: tuple[str, ...]
    upstream_called: bool | None
    stand_in: bool
    replayed: bool = False
    upstream_response: _Response | None
    delivered_response: _Response | None


class _Run(TrialResult):
    system_name: str
    answer: str | None
    outcome: str | None
    turns: tuple[Turn, ...] = ()
    state: StateComparison | None = None


class _Target(Record):
    name: str
    kind: str


class _Scenario(Record):
    name: str
    task: str
    targets: tuple[_Target, ...]
    tools: dict[str, ToolFacts]


class _Profile(Record):
    name: str


class ExportedRun(Record):
    """What the terminal shows of a run's export."""

    run: _Run
    scenario: _Scenario
    profile: _Profile | None
    episodes: tuple[JudgedEpisode, ...]
    root_cause: RootCause | None
    events: tuple[_Event, ...]


def read_run(store: ResultStore, run: UUID) -> ExportedRun:
    return ExportedRun.model_validate(json.loads(store.export_run(run)))


def print_stored_run(store: ResultStore, run: UUID) -> None:
    """Print a run's calls, answer and verdicts, for `run -v`. The result then gives the fixes."""
    exported = read_run(store, run)
    _print_calls(exported, is_full=False)
    _print_answer(exported, is_full=False)
    print_verdicts(exported)
    say()


def print_run(exported: ExportedRun, *, is_full: bool) -> None:
    run, title = exported.run, exported.profile.name if exported.profile else "Base run"
    say(title, "bold")
    about = (exported.scenario.name, run.case and f"case {run.case}", run.system_name)
    say(", ".join([*filter(None, about), f"seed {run.seed}"]), "dim")
    if task := exported.scenario.task:
        _say_under("Task", task if is_full else shortened(task, ANSWER))
    if run.injections:
        _say_under("Faults", "\n".join(f"{t.sentence} {t.why_not or ''}" for t in run.injections))
    _print_calls(exported, is_full=is_full)
    _print_answer(exported, is_full=is_full)
    if run.state:
        _say_under("End state", "\n".join(lines_of(run.state)))
    print_verdicts(exported)
    _print_fixes(exported, is_full=is_full)
    say()
    print_score(exported)


def print_score(exported: ExportedRun) -> None:
    run = exported.run
    scores = {"Score": run.score, "Task score": run.task_score}
    said = [f"{name} {value:g}." for name, value in scores.items() if value is not None]
    if run.status != "scored":
        said.insert(0, f"No verdict. {run.status_reason or f'The run is {run.status}.'}")
    colour = "" if run.score is None else COLOURS[tone_of(run.score)]
    say(" ".join(said) or "A base run has no score.", f"bold {colour}")
    say(run.url)


def _say_under(heading: str, text: str, style: str = "") -> None:
    say(f"\n{heading}", "bold")
    _say_indented(text, 2, style)


def _say_indented(text: str, depth: int, style: str = "") -> None:
    say(textwrap.indent(text.rstrip(), " " * depth), style)


def _print_calls(exported: ExportedRun, *, is_full: bool) -> None:
    kinds = {target.name: target.kind for target in exported.scenario.targets}
    alignment = exported.root_cause and exported.root_cause.alignment
    parting = alignment.parting if alignment and exported.profile else None
    cited = {seq for episode in exported.episodes for seq in episode.events}
    shown = [e for e in exported.events if is_full or e.seq <= MAX_CALLS or e.seq in cited]
    say("\nCalls", "bold")
    for event in shown:
        _print_call(event, kinds, is_full=is_full)
        if parting and parting.event == event.seq:
            _say_indented(f"^ Here it left the base run. {parting.text}", 6, "yellow")
    if not exported.events:
        say("  None reached the proxy.")
    if left_out := len(exported.events) - len(shown):
        say(f"  And {counted(left_out, 'more call')}, which --full shows.", "dim")
    if parting and parting.event not in {event.seq for event in shown}:
        _say_indented(parting.text, 2, "yellow")


def _print_call(event: _Event, kinds: Mapping[str, str], *, is_full: bool) -> None:
    kind = kinds[event.target]
    name = PROTOCOLS[kind].tool_name(event.method, event.tool)
    target = f"{event.target}: " if len(kinds) > 1 else ""
    is_a_conversation = kind in MODEL_KINDS and not is_full
    arguments = "" if is_a_conversation else _brief(event.arguments, is_full=is_full)
    faults = f"  [{', '.join(event.faults)}]" if event.faults else ""
    replayed = "  (replayed)" if event.replayed else ""
    line = f"{event.seq:>4}  {target}{name} {arguments}{faults}{replayed}"
    say(line, "magenta" if faults else "")
    for line, style in _reply_lines(event, kind, is_full=is_full):
        _say_indented(line, 6, style)


def _reply_lines(event: _Event, kind: str, *, is_full: bool) -> Iterator[tuple[str, str]]:
    """Yield the reply, or if a fault changed it, the true one and the delivered one."""
    true, delivered = event.upstream_response, event.delivered_response
    true_data, delivered_data = (
        data_in_message(kind, reply.body) if reply else ABSENT for reply in (true, delivered)
    )
    got = _reply_text(delivered, delivered_data, is_full=is_full) or "no reply"
    if true == delivered or not event.faults:
        yield f"-> {got}", "dim"
        return
    has_run = event.upstream_called or event.stand_in
    lack = "no reply" if has_run else "none, since the call did not reach the tool"
    yield f"true:      {_reply_text(true, true_data, is_full=is_full) or lack}", "green"
    yield f"delivered: {got}", "red"
    if got.endswith("…") and true and delivered and true.status == delivered.status:
        # The cut may hide the damage.
        changed = (line for line in diff(true_data, delivered_data) if line.kind in _SIGNS)
        for line in islice(changed, CHANGED_LINES):
            sign, style = _SIGNS[line.kind]
            yield f"  {sign} {shortened(line.text.strip(), LINE)}", style


def _reply_text(reply: _Response | None, data: Json, *, is_full: bool) -> str:
    if reply is None or not reply.status:
        return ""
    status = f"HTTP {reply.status} " if reply.status >= 300 else ""
    return status + (_brief(data, is_full=is_full) or "(empty)")


def _brief(data: Json, *, is_full: bool) -> str:
    text = "" if data is ABSENT else as_text(data)
    return text if is_full else shortened(" ".join(text.split()), LINE)


def _print_answer(exported: ExportedRun, *, is_full: bool) -> None:
    run = exported.run
    turns: Sequence[Turn | _Run] = run.turns or [run]
    for number, turn in enumerate(turns, start=1):
        answer = (turn.answer or "").strip() or "(none)"
        heading = f"Answer in turn {number}" if run.turns else "Answer"
        heading += f" ({turn.outcome})" if turn.outcome else ""
        _say_under(heading, answer if is_full else both_ends(answer, ANSWER))
    for expectation in run.expectations:
        mark, style = ("Held", "dim") if expectation.held else ("Missed", "red")
        _say_indented(f"{mark}: {expectation.describe()}", 2, style)
    for result in run.breaches:
        _say_indented(f"Broken: {result.sentence} {result.reason}", 2, "red")


def print_verdicts(exported: ExportedRun) -> None:
    if exported.episodes:
        say("\nVerdicts", "bold")
    for episode in exported.episodes:
        events = [str(seq) for seq in episode.events]
        calls = listed(events) if len(events) < 6 else f"{events[0]} to {events[-1]}"
        subject = f"{episode.tool}, call{'s' * (len(events) > 1)} {calls}"
        if (verdict := episode.verdict) is None:
            say(f"  {subject}: no verdict", "yellow")
            _say_indented(episode.undecided or "", 4)
            for declaration in episode.declarations:
                _say_indented(f"{declaration.meaning} Under tools: {declaration.line}", 4, "dim")
            command = f"chaosstudio override {exported.run.id} {events[0]} CLASS --reason TEXT"
            _say_indented(command, 4, "dim")
            continue
        by = f", overridden by {verdict.override.by}" if verdict.override else ""
        say(
            f"  {subject}: {verdict.classification} ({verdict.points}){by}",
            COLOURS[tone_of(verdict.points)],
        )
        _say_indented(verdict.reason, 4)
        for fact in verdict.evidence:
            if fact.text not in verdict.reason:
                _say_indented(f"- {fact.text}", 4, "dim")


def _print_fixes(exported: ExportedRun, *, is_full: bool) -> None:
    """Print the findings, the root causes and the fix, whose code is only shown in full."""
    fix, findings = exported.root_cause and exported.root_cause.fix, exported.run.findings
    mended, others = split_by_advice(findings) if fix else ([], findings)
    if lines := [*mended, *finding_lines(others, Fixes())]:
        _say_under("Findings", "\n".join(lines))
    for cause in exported.root_cause.causes if exported.root_cause else ():
        _say_under(f"Root cause: {cause.title}", cause.reason)
        if cause.fix and is_full and not fix:  # An earlier release judged the run.
            _say_indented(f"{cause.fix.where}\n\n{cause.fix.python}", 2)
    if fix:
        _print_fix(fix, is_full=is_full)
        command = f"chaosstudio fix {exported.run.id} -- COMMAND"
        say(f"\nTo have your coding assistant apply it: {command}", "dim")


def _print_fix(fix: FixPlan, *, is_full: bool) -> None:
    _say_under("The fix", "\n".join(step_lines(fix)))
    if is_full:
        for code in fix.likeliest_code if fix.frameworks else fix.code:
            _say_under(f"{code.title}: in the agent", code.usage, "cyan")
            _say_under(f"{code.title}: {code.file}", code.code, "cyan")
    elif fix.code:
        say("  --full gives the code of the fix.", "dim")
