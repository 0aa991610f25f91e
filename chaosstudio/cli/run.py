"""`chaosstudio run`: an experiment from a file, and an exit code for the build."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import UUID, uuid4

from chaosstudio.cli.baselines import baseline_named_in, json_of, read_baseline
from chaosstudio.cli.errors import BAD_USAGE, FAILED, NO_VERDICT, CommandFailed
from chaosstudio.cli.experiments import (
    as_command_errors,
    check_agent,
    check_caps,
    check_cases,
    judge_of,
    mask_root,
    open_store,
    read_setup,
    system_name_of,
    warnings_about,
)
from chaosstudio.cli.first_contact import draft_with_no_file
from chaosstudio.cli.masking import masked_invocation
from chaosstudio.cli.output import terminal
from chaosstudio.cli.output.ci import junit_of, junit_of_problem, markdown_of
from chaosstudio.cli.output.files import Outputs, check_outputs, remove_earlier, write
from chaosstudio.cli.output.run import print_stored_run
from chaosstudio.cli.signals import killing_children_on_exit
from chaosstudio.config import config
from chaosstudio.data.wording import did_you_mean
from chaosstudio.domain.cases import sample_of
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.executor import Executor, in_threads
from chaosstudio.engine.experiments.loop import ExperimentLoop
from chaosstudio.engine.experiments.plan import ExperimentPlan, Invocation
from chaosstudio.engine.experiments.presets import expand_presets
from chaosstudio.engine.experiments.result import Experiment, ExperimentStatus
from chaosstudio.engine.experiments.variants import compare
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.environment import discover_tools, local_executor
from chaosstudio.engine.store import ResultStore, StoreError
from chaosstudio.engine.target_judge import TargetJudge
from chaosstudio.faults.presets.writes import LOST_REPLY

EXIT_CODES = {ExperimentStatus.PASSED: 0, ExperimentStatus.FAILED: FAILED}
_GRAVEST_FIRST = (FAILED, NO_VERDICT, 0)


@dataclass(frozen=True)
class Options:
    file: Path | None
    """None to watch the agent in its place."""
    command: Sequence[str]
    junit: Path | None
    json: Path | None
    pdf: Path | None
    trials: int | None
    seed: int | None
    jobs: int | None
    only: Sequence[str]
    cases: Sequence[str]
    sample: int | None
    variants: Sequence[str]
    verbose: bool
    baseline: str | None
    max_drop: float | None
    system_name: str | None
    judge: str | None
    live_writes: bool
    max_model_calls: int | None = None
    max_cost: float | None = None

    @property
    def outputs(self) -> Outputs:
        return {"--junit": self.junit, "--json": self.json, "--pdf": self.pdf}


def run_file(options: Options, meter: Meter | None = None) -> int:
    """`meter` is that of a command which runs several experiments under one cap."""
    check_outputs(options.outputs, options.file)
    try:
        with killing_children_on_exit(), as_command_errors(options.file):
            return _run(options, meter or Meter(options.max_model_calls, options.max_cost))
    except CommandFailed as failure:
        if options.junit:
            write(options.junit, junit_of_problem(str(failure)))
        raise


@dataclass(frozen=True)
class _Experiment:
    """One that is ready to start. A file with variants has one for each."""

    setup: Setup
    plan: ExperimentPlan
    judge: TargetJudge | None


def _run(options: Options, meter: Meter) -> int:
    baselines = [Path(options.baseline)] if options.baseline else []
    if options.file and (in_the_file := baseline_named_in(options.file)):
        baselines.append(options.file.parent / in_the_file)
    remove_earlier(options.outputs, keep=baselines)
    setups = _setups(options, meter)
    for setup in setups:
        _check_usage(setup, options)
    check_caps(setups[0], meter)
    judges = [judge_of(setup, options.judge) for setup in setups]
    jobs = options.jobs or setups[0].file.jobs
    catalogs = [_discover(setup, options) for setup in setups]
    terminal.warn(warnings_about(setups[0], catalogs[0], jobs))
    store, comparison = open_store(meter), uuid4() if setups[1:] else None
    experiments = [
        _Experiment(setup, _plan(setup, catalog, options, store, comparison), judge)
        for setup, catalog, judge in zip(setups, catalogs, judges, strict=True)
    ]
    results = _run_side_by_side(experiments, store, jobs, meter, options)
    if comparison:
        variants = compare(results)
        results = [result.model_copy(update={"variants": variants}) for result in results]
    terminal.print_results(results)
    if meter.calls:
        terminal.say(f"In all: {meter}.", "dim")
    if config().variables.url is None:
        terminal.say("The links open while `chaosstudio up` is running.", "dim")
    deciding = min(results, key=lambda result: _GRAVEST_FIRST.index(_exit_code(result)))
    # The command's total also has its watched runs, its other variants and any redrawn trial.
    total = deciding.model_copy(update={"model_calls": meter.calls})
    results = [total if result is deciding else result for result in results]
    is_written = _write_reports(total, results, options, store)
    return _exit_code(deciding) or (0 if is_written else BAD_USAGE)


def _exit_code(result: Experiment) -> int:
    return EXIT_CODES.get(result.status, NO_VERDICT)


def _setups(options: Options, meter: Meter) -> list[Setup]:
    """Read the file once for each variant that is to run."""
    if options.file is None:
        if options.variants:
            raise CommandFailed("--variant: this needs an experiment file with variants.")
        draft = draft_with_no_file(options.command, meter, live_writes=options.live_writes)
        return [draft.setup(mask_root())]
    first = read_setup(options.file, next(iter(options.variants), None))
    others = list(dict.fromkeys(options.variants or first.variants))[1:]
    return [first, *(read_setup(options.file, name) for name in others)]


def _discover(setup: Setup, options: Options) -> Catalog:
    setup.check_profiles(catalog := discover_tools(setup), before_base_run=True)
    _check_chosen(setup, catalog, options.only)
    return catalog


def _run_side_by_side(
    experiments: Sequence[_Experiment],
    store: ResultStore,
    jobs: int,
    meter: Meter,
    options: Options,
) -> list[Experiment]:
    """Run the experiments at once, and have their runs take turns.

    So a machine or a provider that slows down meanwhile does so for every variant alike.
    """
    slots, executors, loops = threading.Semaphore(jobs), list[Executor](), list[ExperimentLoop]()
    story = partial(print_stored_run, store) if options.verbose else None

    def run(index: int) -> Experiment:
        setup = experiments[index].setup
        return loops[index].run(setup.file.entries, options.only, setup.check_profiles)

    def cancel() -> None:
        for executor in executors:
            executor.cancel()

    with ExitStack() as stack:
        for one in experiments:
            executor = stack.enter_context(
                local_executor(one.setup, one.plan.catalog, jobs, store, meter=meter)
            )
            executor.slots = slots
            executors.append(executor)
        for one, executor in zip(experiments, executors, strict=True):
            started = store.start_experiment(one.plan)
            lines = terminal.ProgressLines(one.plan, story, meter)
            limits = one.setup.limits
            loops.append(
                ExperimentLoop(
                    started,
                    one.plan,
                    executor,
                    store,
                    limits,
                    judge=one.judge,
                    on_trial=lines,
                    on_estimate=lines.print_estimate,
                )
            )
        results = in_threads(run, range(len(loops)), len(loops), cancel)
    for one, loop, result in zip(experiments, loops, results, strict=True):
        if story and loop.aborted and result.base_run and not (result.cases or result.profiles):
            story(result.base_run.id)
        _print_why_it_stopped(loop, one.plan)
    return results


def _print_why_it_stopped(loop: ExperimentLoop, plan: ExperimentPlan) -> None:
    """Print what stopped the experiment, or else one of its cases, with the agent's output."""
    case = next((case for case in plan.case_ids if case in loop.failed_bases), "")
    if (problem := loop.aborted or loop.failed_bases.get(case)) is None:
        return
    where = filter(None, (plan.variant, "" if loop.aborted else case))
    terminal.say(": ".join([*where, str(problem)]), "bold", terminal.err)
    if problem.output is not None:
        terminal.print_output(problem.output)


def _check_usage(setup: Setup, options: Options) -> None:
    check_agent(setup, options.command)
    check_cases(setup, options.cases)
    if options.sample and not setup.cases:
        raise CommandFailed("--sample: the scenario has no cases. Add scenario.cases.")
    if not setup.file.profiles:
        setup.refuse({"profiles": "There is nothing to run. Start with `profiles: [standard]`."})
    if not (options.baseline or setup.file.baseline):
        problem = "This needs an experiment to compare with. Give its id or file as --baseline."
        if options.max_drop is not None:
            raise CommandFailed(f"--max-drop: {problem}")
        gates = setup.file.gates.items()
        setup.refuse({f"{at}.max_drop": problem for at, g in gates if g.max_drop is not None})


def _chosen_cases(setup: Setup, options: Options) -> tuple[str, ...]:
    """Return the ids of the cases to run, or none for all of them."""
    chosen = [case for case in setup.cases if case in options.cases or not options.cases]
    seed = setup.file.seed if options.seed is None else options.seed
    chosen = sample_of(chosen, options.sample, seed) if options.sample else chosen
    return tuple(chosen) if len(chosen) < len(setup.cases) else ()


def _check_chosen(setup: Setup, catalog: Catalog, only: Sequence[str]) -> None:
    possible = expand_presets(setup.file.entries, setup.scenario, catalog, setup.file.settings)
    names = [planned.profile.name for planned in possible.profiles]
    # Only a base run shows the writes of a target that does not list its tools.
    unlisted = (
        t for t in setup.targets if t.name not in catalog.targets and t.kind not in MODEL_KINDS
    )
    may_have_more = "writes" in setup.file.entries and any(unlisted)
    for name in only:
        if name not in names and not (may_have_more and name.startswith(LOST_REPLY)):
            raise CommandFailed(
                f"--only: there is no profile '{name}'. {did_you_mean(name, names)}"
            )


def _plan(
    setup: Setup, catalog: Catalog, options: Options, store: ResultStore, comparison: UUID | None
) -> ExperimentPlan:
    """Return the file's plan, with what the command line overrides."""
    name = system_name_of(setup, options.system_name)
    plan = setup.experiment_plan(catalog, name, options.trials)
    plan = plan.model_copy(update={"variant": setup.variant, "comparison": comparison})
    changes: dict[str, object] = {
        "invocation": _invocation(setup, options),
        "cases": _chosen_cases(setup, options),
    }
    if options.seed is not None:
        changes["seed"] = options.seed
    if options.max_drop is not None:
        changes["gate"] = plan.gate.model_copy(update={"max_drop": options.max_drop})
    if given := options.baseline or setup.file.baseline:
        folder = Path() if options.baseline else setup.folder
        changes["baseline"] = read_baseline(given, folder, store, plan)
    return plan.model_copy(update=changes)


def _invocation(setup: Setup, options: Options) -> Invocation:
    flags = {
        "live-writes": options.live_writes or None,
        "baseline": options.baseline,
        "max-drop": None if options.max_drop is None else f"{options.max_drop:g}",
        "judge": options.judge,
        "system-name": options.system_name,
    }
    return masked_invocation(options.file, options.command, setup.redactor, flags)


def _write_reports(
    deciding: Experiment, results: Sequence[Experiment], options: Options, store: ResultStore
) -> bool:
    """Write the reports. Returns False if one that a pipeline reads could not be written."""
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        write(Path(summary), markdown_of(*results).encode(), "ab")
    try:
        if options.pdf:
            write(options.pdf, store.experiment_pdf(deciding.id))
    except StoreError as trouble:
        terminal.warn([f"{options.pdf} was not written. {trouble}"])
    others = [result for result in results if result is not deciding]
    written = [
        options.junit is None or write(options.junit, junit_of(*results)),
        options.json is None or write(options.json, json_of(deciding, others)),
    ]
    return all(written)
