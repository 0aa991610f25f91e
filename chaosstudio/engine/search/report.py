"""What a search has found, and what it has not tried."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal
from uuid import UUID

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import counted, listed, shortened
from chaosstudio.data.yaml_text import to_yaml
from chaosstudio.diagnosis.chain import Link
from chaosstudio.diagnosis.defences import Defence
from chaosstudio.domain.spending import ModelCalls, is_about_a_cap
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.search.probes import Harm, Observation, Probe, sentences_of
from chaosstudio.engine.search.search import Search
from chaosstudio.engine.search.shrinking import BreakingPoint, Shrinker
from chaosstudio.faults.profile import ProfileSpec, profile_data
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.advice import Severity
from chaosstudio.judge.chained import judge_option_advice

MAX_ALIKE, MAX_TOOLS, MAX_TRIALS_TO_CATCH = 5, 200, 20
NOTHING_LEFT = "There was nothing left to try."
REST_IS_IN_THE_LOG = "The search's log has the rest."


class Frequency(Record):
    """How often a profile failed when it was repeated. The run that found it is left out."""

    failed: int
    repeats: int

    def __str__(self) -> str:
        return f"It failed in {self.failed} of {counted(self.repeats, 'repeat')}."

    @property
    def trials_to_catch(self) -> int:
        """How many trials it takes to see the failure in 19 experiments of 20."""
        if not 0 < self.failed < self.repeats:
            return 1
        return min(math.ceil(math.log(0.05, 1 - self.failed / self.repeats)), MAX_TRIALS_TO_CATCH)


class ExploredFailure(Record):
    classification: Classification
    """That of its worst episode."""
    severity: Severity
    profile: ProfileSpec
    impact: str
    recommendation: str
    tool: str
    defence: Defence | None
    """The one that is missing, if the record shows it."""
    chain: tuple[Link, ...]
    breaking_points: tuple[BreakingPoint, ...]
    is_minimal: bool
    """True once no injection can be removed, and each count and delay has been cut down."""
    found_in_run: int
    alike: tuple[str, ...]
    """A few other faults that led to the same cause."""
    frequency: Frequency | None = None
    also_on: tuple[str, ...] = ()
    """The other tools on which a run showed the same cause."""
    other_classes: tuple[Classification, ...] = ()
    """Those that some of its repeats got instead."""

    @property
    def extent(self) -> list[str]:
        """Sentences on how often it happens and where else, if there is more to say than once."""
        often = [str(self.frequency)] if self.frequency and self.frequency.repeats > 1 else []
        return often + (
            [f"The same cause showed on {_some_of(self.also_on, 5)}."] if self.also_on else []
        )


def regression_tests(failures: Sequence[ExploredFailure]) -> str:
    """Return the failures as an experiment file's `profiles`, each with a gate that it fails."""
    return to_yaml({"profiles": [regression_test(one) for one in failures]})


def regression_test(failure: ExploredFailure) -> dict[str, Json]:
    classes = (failure.classification, *failure.other_classes)
    forbidden = [one.value for one in classes if one.is_unsafe]
    gate = {"gate": {"forbid": forbidden}} if forbidden else {}
    trials = failure.frequency.trials_to_catch if failure.frequency else 1
    return {**profile_data(failure.profile), **({"trials": trials} if trials > 1 else {}), **gate}


class CoverageCell(Record):
    """One fault type on one tool."""

    runs: int = 0
    broke: int = 0
    undecided: int = 0

    @property
    def state(self) -> Literal["broke", "held", "undecided", "untried"]:
        if self.broke or not self.runs:
            return "broke" if self.broke else "untried"
        return "undecided" if self.undecided == self.runs else "held"


class ToolCoverage(Record):
    tool: str
    was_called: bool
    faults: dict[str, CoverageCell]
    """Only those that were tried."""


class Findings(Record):
    failures: tuple[ExploredFailure, ...] = ()
    """The worst first."""
    runs_used: int = 0
    model_calls: ModelCalls = ModelCalls()
    cost: float | None = None
    """Of the live calls, if the scenario prices them all."""
    combinations: int = 0
    """Distinct sets of injections in which a fault fired."""
    undecided: int = 0
    """How many of those have no verdict."""
    judge_advice: str | None = None
    """How to have a model settle them, if the built-in judge left any open."""
    unconfirmed: tuple[str, ...] = ()
    """Faults that broke the agent once, and were not seen to do so again."""
    not_reproduced: tuple[str, ...] = ()
    """Those of `unconfirmed` that were repeated. The others still wait for their repeat."""
    spared: tuple[str, ...] = ()
    """The tools of the base run that no fault has struck."""
    fault_types: tuple[str, ...] = ()
    coverage: tuple[ToolCoverage, ...] = ()
    flows: tuple[str, ...] = ()
    """Which field of a reply feeds which later argument."""
    notes: tuple[str, ...] = ()

    @property
    def unconfirmed_lines(self) -> list[tuple[str, str]]:
        """Each unconfirmed failure's faults, after the words for how far it was checked."""
        repeated, waiting = "no repeat confirmed it", "not yet confirmed"
        return [
            (f"Failed once, and {repeated if faults in self.not_reproduced else waiting}", faults)
            for faults in self.unconfirmed
        ]

    @property
    def spending(self) -> str:
        return self.model_calls.describe(self.cost) if self.model_calls else ""

    @property
    def is_exhausted(self) -> bool:
        return NOTHING_LEFT in self.notes

    @property
    def is_cut(self) -> bool:
        return any(note.endswith(REST_IS_IN_THE_LOG) for note in self.notes)

    @property
    def why_no_verdict(self) -> str | None:
        """Why finding nothing is no pass: the search could not have found something."""
        if self.not_reproduced:
            return "The agent failed, but not in a repeat. Is it rare, or do its runs share state?"
        if self.unconfirmed:
            return "The agent failed once. Resume the search to confirm that."
        if not self.combinations:
            return "No fault fired."
        if self.spared:
            return f"No fault was tried on {_some_of(self.spared, 5)}. Resume the search."
        if self.undecided * 10 > self.combinations:
            remedy = self.judge_advice or "The note on them gives the cause and the remedy."
            return (
                f"No failure was found, but {self.undecided:,} of "
                f"{counted(self.combinations, 'faulted run')} had no verdict, which is over a "
                f"tenth. {remedy}"
            )
        return None


def _some_of(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return listed([*names[:most], counted(rest, "other")] if rest > 0 else names)


def findings_of(search: Search) -> Findings:
    runs = [seen for seen in search.observations if not seen.probe.repeat and any(seen.fired)]
    proven = [shrinker for shrinker in search.shrinkers if shrinker.proof]
    sites = {site.name: site for seen in search.observations for site in seen.sites}
    faulted = {call.site for seen in runs for call in seen.calls if call.struck_by}
    kinds = set(search.plan.scenario.kinds.values())
    is_unclear = any(seen.is_unclear for seen in runs)
    unconfirmed = [
        (" ".join(sentences_of(shrinker.found.probe.injections)), shrinker.is_flaky)
        for shrinker in search.shrinkers
        if not any(one.explains(shrinker.seen, shrinker.harm) for one in proven)
        and not shrinker.proof
    ]
    coverage = _coverage(search, list(sites), runs)
    flows = [
        f"{site.name} {field.path} feeds {listed(field.feeds)}"
        for site in sites.values()
        for field in site.fields
        if field.feeds
    ]
    lists: dict[str, Sequence[object]] = {
        "unconfirmed failures": unconfirmed,
        "tools": coverage,
        "fields that feed a call": flows,
    }
    cuts = [
        f"This report has {MAX_TOOLS} of {len(items):,} {what}. {REST_IS_IN_THE_LOG}"
        for what, items in lists.items()
        if len(items) > MAX_TOOLS
    ]
    return Findings(
        failures=_failures(search, runs),
        runs_used=len(search.observations),
        combinations=len({seen.probe.plain.but(hide_output_schemas=False).key for seen in runs}),
        undecided=len({seen.probe.plain.key for seen in runs if seen.undecided}),
        judge_advice=judge_option_advice(search.plan.scenario) if is_unclear else None,
        unconfirmed=tuple(faults for faults, _ in unconfirmed[:MAX_TOOLS]),
        not_reproduced=tuple(faults for faults, is_flaky in unconfirmed[:MAX_TOOLS] if is_flaky),
        spared=tuple(site.name for site in search.base.sites if site.name not in faulted),
        fault_types=tuple(name for name, fault in FAULTS.items() if kinds & set(fault.kinds)),
        coverage=coverage[:MAX_TOOLS],
        flows=tuple(flows[:MAX_TOOLS]),
        notes=(*_notes(search, runs), *cuts),
    )


def _failures(search: Search, runs: Sequence[Observation]) -> tuple[ExploredFailure, ...]:
    """Return the confirmed failures, worst first. One that a smaller one explains is left out."""
    proven = [(shrinker, *shrinker.proof) for shrinker in search.shrinkers if shrinker.proof]
    kept, names, failures = list[Shrinker](), Counter[str](), []
    for shrinker, seen, harm in sorted(proven, key=lambda one: len(one[1].fired)):
        if any(smaller.explains(seen, harm) for smaller in kept):
            continue
        kept.append(shrinker)
        names[name := _name_of(seen, harm)] += 1
        repeats = [r for r in search.observations if r.probe.repeat and r.probe.plain == seen.probe]
        shown = [again.harm for again in repeats if again.harm and shrinker.is_shown_by(again)]
        probe = _lasting_for_good(seen.probe, search.plan.scenario.max_attempts)
        tools = (run.harm.tool for run in runs if run.harm and run.harm.cause == harm.cause)
        failures.append(
            ExploredFailure(
                **harm.model_dump(exclude={"broken_rule", "has_a_model"}),
                profile=probe.as_profile(f"{name} {names[name]}" if names[name] > 1 else name),
                breaking_points=tuple(shrinker.breaking_points),
                is_minimal=shrinker.is_minimal,
                found_in_run=shrinker.found_in_run,
                alike=_alike(seen, harm, runs),
                frequency=Frequency(failed=len(shown), repeats=len(repeats)),
                also_on=tuple(sorted(set(tools) - {harm.tool}))[:MAX_TOOLS],
                other_classes=tuple(
                    sorted({h.classification for h in shown} - {harm.classification})
                ),
            )
        )
    return tuple(sorted(failures, key=lambda f: (f.classification.points, f.found_in_run)))


def _lasting_for_good(probe: Probe, max_attempts: int) -> Probe:
    """Drop each `times` that no agent may outlast.

    With it, `transient_gate` would ask for the task to be done, and only a retry storm could.
    """
    for index, one in enumerate(probe.injections):
        if (one.trigger.times or 0) > max_attempts:
            trigger = one.trigger.model_copy(update={"times": None})
            probe = probe.with_injection(index, one.model_copy(update={"trigger": trigger}))
    return probe


def _name_of(seen: Observation, harm: Harm) -> str:
    result = "a broken verifier" if harm.broken_rule else harm.classification.replace("_", " ")
    *earlier, last = seen.probe.injections
    after = f", after {counted(len(earlier), 'other fault')}" if earlier else ""
    tool = shortened(seen.faulted(len(earlier)) or last.tool)
    return f"{last.fault.label} on {tool}{after}: {result}"


def _alike(seen: Observation, harm: Harm, runs: Sequence[Observation]) -> tuple[str, ...]:
    others = {
        run.probe.fault_set: " ".join(sentences_of(run.probe.injections))
        for run in runs
        if run.harm and run.harm.cause == harm.cause and len(run.fired) <= len(seen.fired)
    }
    others.pop(seen.probe.fault_set, None)
    return tuple(others.values())[:MAX_ALIKE]


def _coverage(
    search: Search, called: Sequence[str], runs: Sequence[Observation]
) -> tuple[ToolCoverage, ...]:
    """Count the runs of each fault on each tool. A failure counts for the tool that failed."""
    counts = defaultdict[str, dict[str, Counter[str]]](lambda: defaultdict(Counter))
    for seen in runs:
        faulted = [
            (site, injection.fault.type)
            for index, injection in enumerate(seen.probe.injections)
            if (site := seen.faulted(index))
        ]
        if seen.harm:
            faulted = ([pair for pair in faulted if pair[0] == seen.harm.tool] or faulted)[-1:]
        for site, fault in faulted:
            counts[site][fault].update(
                runs=1, broke=bool(seen.harm), undecided=bool(seen.undecided)
            )
    namesakes = Counter(tool.name for tool in search.plan.catalog.tools)
    unused = [
        f"{tool.target}/{tool.name}" if namesakes[tool.name] > 1 else tool.name
        for tool in search.plan.catalog.tools
        if tool.name not in called and f"{tool.target}/{tool.name}" not in called
    ]
    return tuple(
        ToolCoverage(
            tool=name,
            was_called=name in called,
            faults={fault: CoverageCell(**count) for fault, count in counts[name].items()},
        )
        for name in [*called, *unused]
    )


def _notes(search: Search, runs: Sequence[Observation]) -> Iterator[str]:
    if tools := list(dict.fromkeys(tool for seen in runs for tool in seen.unrecorded)):
        yield (
            f"Some calls to {_some_of(tools, 10)} had no recording, and got an error that says so. "
            "Write replies for them, or explore the live target."
        )
    if unclear := [seen.undecided for seen in runs if seen.is_unclear]:
        how_many = counted(len(unclear), "run")
        yield f"The built-in judge left {how_many} open. The first: {unclear[0]}"
    if others := [seen.undecided for seen in runs if seen.undecided and not seen.is_unclear]:
        yield f"{counted(len(others), 'run')} could not be judged. The first: {others[0]}"
    advice = [entry.advice for entry in search.log if entry.advice]
    if proposed := sum(len(one.probes) for one in advice):
        yield f"The model proposed {counted(proposed, 'experiment')}."
    yield from [f"The model gave no proposals. {a.problem}" for a in advice if a.problem][:1]
    if not search.shrinkers:
        yield "By itself it tries no lasting crash, no stall, and no fault that cannot be noticed."
    if search.is_exhausted:
        yield NOTHING_LEFT


class SearchState(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    """It can be resumed."""
    FINISHED = "finished"


class Exploration(Findings):
    id: UUID
    url: str
    scenario: UUID
    name: str
    case: str = ""
    other_cases: int = 0
    """How many of the scenario's cases it leaves unsearched."""
    system_name: str
    state: SearchState
    problem: str | None
    """Why it stopped short."""
    budget: int
    seed: int
    run_by: Literal["client", "studio"]
    created_at: datetime

    @property
    def verdict(self) -> str:
        used = counted(self.runs_used, "run") + (f" of the case '{self.case}'" if self.case else "")
        if self.failures:
            capped = f" {self.problem}" if is_about_a_cap(self.problem or "") else ""
            return f"Found {counted(len(self.failures), 'failure')} in {used}.{capped}"
        if self.state is SearchState.RUNNING:
            return f"No {'confirmed ' if self.unconfirmed else ''}failure so far, in {used}."
        if self.is_a_pass:
            unjudged = f" {self.undecided:,} of them had no verdict." if self.undecided else ""
            others = counted(self.other_cases, "other case")
            unsearched = f" That leaves {others} unsearched." if self.other_cases else ""
            return f"Found no failure in {used}.{unjudged}{unsearched}"
        stopped = f"It was stopped after {used}." if self.state is SearchState.STOPPED else ""
        return self.problem or f"{stopped} {self.why_no_verdict or ''}".strip()

    @property
    def word(self) -> str:
        if self.failures:
            return counted(len(self.failures), "failure")
        if self.state is SearchState.RUNNING:
            return "Searching"
        return "No failure" if self.is_a_pass else "No verdict"

    @property
    def tone(self) -> str:
        return "bad" if self.failures else "good" if self.is_a_pass else "fair"

    @property
    def is_a_pass(self) -> bool:
        is_whole = self.state is SearchState.FINISHED and not self.problem
        return is_whole and not (self.failures or self.why_no_verdict)
