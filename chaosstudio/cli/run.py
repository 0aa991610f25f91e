"""`chaosstudio run`: an experiment from a file, and an exit code for the build."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from chaosstudio.cli.errors import BAD_USAGE, FAILED, NO_VERDICT, CommandFailed
from chaosstudio.cli.experiments import (
    as_command_errors,
    baseline_named_in,
    check_agent,
    judge_of,
    open_store,
    read_setup,
    system_name_of,
    warnings_about,
)
from chaosstudio.cli.first_contact import setup_with_no_file
from chaosstudio.cli.masking import masked_command
from chaosstudio.cli.output import terminal
from chaosstudio.cli.output.ci import junit_of, junit_of_problem, markdown_of
from chaosstudio.cli.output.files import Outputs, check_outputs, remove_earlier, write
from chaosstudio.cli.signals import killing_children_on_exit
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, pack, parse
from chaosstudio.data.jsondata import load_json
from chaosstudio.data.wording import did_you_mean, shortened
from chaosstudio.domain.cases import sample_of
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.loop import ExperimentLoop
from chaosstudio.engine.experiments.plan import Baseline, ExperimentPlan, Invocation
from chaosstudio.engine.experiments.presets import expand_presets
from chaosstudio.engine.experiments.result import Experiment, ExperimentStatus
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.environment import discover_tools, local_executor
from chaosstudio.engine.store import NotInStore, ResultStore, StoreError
from chaosstudio.faults.presets.writes import LOST_REPLY

EXIT_CODES = {ExperimentStatus.PASSED: 0, ExperimentStatus.FAILED: FAILED}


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
    baseline: str | None
    max_drop: float | None
    system_name: str | None
    judge: str | None
    live_writes: bool

    @property
    def outputs(self) -> Outputs:
        return {"--junit": self.junit, "--json": self.json, "--pdf": self.pdf}


def run_file(options: Options) -> int:
    check_outputs(options.outputs, options.file)
    try:
        with killing_children_on_exit(), as_command_errors(options.file):
            return _run(options)
    except CommandFailed as failure:
        if options.junit:
            write(options.junit, junit_of_problem(str(failure)))
        raise


def _run(options: Options) -> int:
    baselines = [Path(options.baseline)] if options.baseline else []
    if options.file and (in_the_file := baseline_named_in(options.file)):
        baselines.append(options.file.parent / in_the_file)
    remove_earlier(options.outputs, keep=baselines)
    if options.file:
        setup = read_setup(options.file)
    else:
        setup = setup_with_no_file(options.command, live_writes=options.live_writes)
    _check_usage(setup, options)
    cases = _chosen_cases(setup, options)
    judge = judge_of(setup, options.judge)
    jobs = options.jobs or setup.file.jobs
    setup.check_profiles(catalog := discover_tools(setup), before_base_run=True)
    _check_chosen(setup, catalog, options.only)
    terminal.warn(warnings_about(setup, catalog, jobs))
    store = open_store()
    plan = _plan(setup, catalog, options, store).model_copy(update={"cases": cases})
    with local_executor(setup, catalog, jobs, store) as executor:
        started, on_trial = store.start_experiment(plan), terminal.ProgressLines(plan.trials)
        loop = ExperimentLoop(
            started, plan, executor, store, setup.limits, judge=judge, on_trial=on_trial
        )
        result = loop.run(setup.file.entries, options.only, setup.check_profiles)
    if loop.aborted:
        terminal.say(str(loop.aborted), "bold", terminal.err)
    if loop.aborted and loop.aborted.output is not None:
        terminal.print_output(loop.aborted.output)
    elif failed := [case for case in plan.case_ids if case in loop.failed_bases]:
        terminal.say(f"{failed[0]}: {loop.failed_bases[failed[0]]}", "bold", terminal.err)
        terminal.print_output(loop.failed_bases[failed[0]].output or "")
    terminal.print_result(result)
    if config().variables.url is None:
        terminal.say("The links open while `chaosstudio up` is running.", "dim")
    is_written = _write_reports(result, options, store)
    code = EXIT_CODES.get(result.status, NO_VERDICT)
    return code if code or is_written else BAD_USAGE


def _check_usage(setup: Setup, options: Options) -> None:
    check_agent(setup, options.command)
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
    if not setup.cases and (options.cases or options.sample):
        option = "--case" if options.cases else "--sample"
        raise CommandFailed(f"{option}: the scenario has no cases. Add scenario.cases.")
    for case in options.cases:
        if case not in setup.cases:
            hint = did_you_mean(case, setup.cases)
            raise CommandFailed(f"--case: there is no case '{case}'. {hint}")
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


def _plan(setup: Setup, catalog: Catalog, options: Options, store: ResultStore) -> ExperimentPlan:
    """Return the file's plan, with what the command line overrides."""
    name = system_name_of(setup, options.system_name)
    plan = setup.experiment_plan(catalog, name, options.trials)
    changes: dict[str, object] = {"invocation": _invocation(setup, options)}
    if options.seed is not None:
        changes["seed"] = options.seed
    if options.max_drop is not None:
        changes["gate"] = plan.gate.model_copy(update={"max_drop": options.max_drop})
    if given := options.baseline or setup.file.baseline:
        folder = Path() if options.baseline else setup.folder
        changes["baseline"] = _baseline(given, folder, store, plan.scenario.name)
    return plan.model_copy(update=changes)


def _baseline(given: str, folder: Path, store: ResultStore, scenario: str) -> Baseline:
    try:
        if re.fullmatch(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}", given):
            earlier = store.read_experiment(UUID(given))
        else:
            earlier = parse(Experiment, load_json((folder / given).read_bytes()))
        if earlier.name == scenario:
            return earlier.as_baseline()
        cause = f"It is of the scenario '{earlier.name}', and this is '{scenario}'."
    except NotInStore as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror}. Give an experiment's id, or the file that its --json wrote."
    except (ValueError, Invalid) as error:
        cause = f"It is not what --json writes. {shortened(str(error), 200)}"
    raise CommandFailed(f"The baseline {given} cannot be used: {cause}", BAD_USAGE)


def _invocation(setup: Setup, options: Options) -> Invocation:
    """Return what a command needs to repeat one of these runs, with no secret in it."""
    given = [str(options.file)] if options.file else []
    given += ["--live-writes"] if options.live_writes else []
    given += [f"--baseline={options.baseline}"] if options.baseline else []
    given += [] if options.max_drop is None else [f"--max-drop={options.max_drop:g}"]
    given += [f"--judge={options.judge}"] if options.judge else []
    given += [f"--system-name={options.system_name}"] if options.system_name else []
    agent = masked_command(options.command, setup.redactor)
    return Invocation(options=tuple(map(setup.redactor.text, given)), agent=agent)


def _write_reports(result: Experiment, options: Options, store: ResultStore) -> bool:
    """Write the reports. Returns False if one that a pipeline reads could not be written."""
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        write(Path(summary), markdown_of(result).encode(), "ab")
    try:
        if options.pdf:
            write(options.pdf, store.experiment_pdf(result.id))
    except StoreError as trouble:
        terminal.warn([f"{options.pdf} was not written. {trouble}"])
    as_json = (json.dumps(json.loads(pack(result)), indent=2) + "\n").encode()
    reports = [(options.junit, junit_of(result)), (options.json, as_json)]
    return False not in [write(path, content) for path, content in reports if path]
